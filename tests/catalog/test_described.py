import pytest
import torch

from rewardsmith.core.errors import InputError, PhysicsError
from rewardsmith.core.schemas.environment import Control, Description, Variable
from rewardsmith.core.schemas.job import Metric
from rewardsmith.core.schemas.preflight import PreflightRequest
from rewardsmith.envs.resolve import built_in
from rewardsmith.workers.simulator.preflight import measure
from rewardsmith.workers.simulator.scenes import Scenes

CARTPOLE, ENVS = "cartpole-swingup", 6
PUSH = torch.ones(ENVS, 1)


def test_variables_are_those_before_the_reset_and_prev_those_after_it(scene_of):
    env = scene_of(CARTPOLE, ENVS)
    env.reset([0], ["cart_pos", "prev_cart_pos", "prev_action", "action", "time", "failed"])
    last = env.step(3 * PUSH)
    assert (last.variables["action"] == 1).all() and (last.variables["prev_action"] == 0).all()
    while not (step := env.step(PUSH)).failed.any():
        assert torch.equal(step.variables["prev_cart_pos"], last.variables["cart_pos"])
        last = step

    ended = step.failed
    assert (step.variables["cart_pos"][ended] > 3).all() and step.variables["failed"][ended].all()
    assert (step.observation[ended, 0].abs() <= 0.1).all()
    following = env.step(PUSH).variables
    assert torch.equal(following["prev_cart_pos"], step.observation[:, 0])
    assert (following["prev_action"][ended] == 0).all()
    assert following["time"][ended].tolist() == pytest.approx([env.dt] * int(ended.sum()))


def test_a_nan_resets_its_own_environment_and_no_other(scene_of):
    env = scene_of(CARTPOLE, ENVS)
    env.reset([0], ["cart_vel", "time"])
    env.step(PUSH)
    velocity = env.scene.rigid_solver.get_dofs_velocity()
    velocity[2] = float("nan")
    env.scene.rigid_solver.set_dofs_velocity(velocity)

    step = env.step(PUSH)
    assert step.broken.nonzero().tolist() == step.timed_out.nonzero().tolist() == [[2]]
    assert step.variables["cart_vel"].isfinite().all() and not step.failed.any()
    for _ in range(20):
        step = env.step(PUSH)
        assert not step.broken.any()
    assert (step.variables["time"] / env.dt).round().tolist() == [22, 22, 20, 22, 22, 22]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"variables": {"x": {"read": "pos", "link": "Poles"}}}, "link 'Poles'.*nearest is 'pole'"),
        ({"control": [{"mode": "force", "joints": ["slide"]}]}, "nearest is 'slider'"),
        ({"observation": ["cart_position"]}, "observation: .*nearest is 'cart_pos'"),
        ({"variables": {"x": {"expr": "prev_x + 1"}}}, "depend on each other: x -> x"),
        ({"failures": {"far": "cart_pos.abs().max() > 3"}}, "failure far must give one row"),
        ({"control": [{"mode": "position", "joints": ["slider"], "kp": 0}]}, "needs a kp above 0"),
        ({"control": [{"mode": "velocity", "joints": ["slider"], "kd": 0}]}, "needs a kd above 0"),
    ],
)
def test_a_mistake_in_a_description_is_named(scene_of, overrides, message):
    with pytest.raises(InputError, match=message):
        env = scene_of(CARTPOLE, ENVS, **overrides)
        env.reset([0], ())
        env.step(PUSH)


def short_cartpole(**changes):
    env = built_in(CARTPOLE)
    description = env.description.model_copy(update={"episode_seconds": 1, **changes})
    scenes = Scenes()
    scenes.open(env.model_copy(update={"description": description}), None, "cpu")
    return lambda **metric: measure(
        scenes, PreflightRequest(env=scenes.env, metric=Metric(**metric))
    )[0]


@pytest.fixture(scope="module")
def preflight():
    return short_cartpole()


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        ("pole_angel.abs() < 0.2", "nearest is 'pole_angle'"),
        ("-cart_pos.abs()", "below its worst of 0.*worst: -"),
        ("cart_pos.log()", "NaN"),
        ("cart_pos.mean()", "one value per environment"),
        ("cart_pos[:, 2]", "cannot be evaluated"),
        ("(cart_pos - cart_pos.mean()).abs()", "metric mixes environments"),
        ("(cart_pos + action).abs()", "metric pairs every environment"),
    ],
)
def test_preflight_refuses_a_bad_metric(preflight, expr, message):
    with pytest.raises(InputError, match=message):
        preflight(expr=expr)


def test_preflight_refuses_a_metric_that_always_holds_at_some_time(preflight):
    with pytest.raises(InputError, match="must be true or false"):
        preflight(expr="torch.exp(-pole_angle.abs())", over="any")
    assert preflight(expr="pole_angle.abs() < 0.2", over="any").zero_score == 0


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ({"expr": "cart_vel / cart_vel.norm()", "hidden": True}, "variable x mixes"),
        ({"expr": "cart_vel * action"}, "variable x pairs every environment"),
        ({"start": "0", "update": "prev_x[:, None] + 0 * nudge"}, "start has the shape"),
    ],
)
def test_preflight_refuses_a_variable_that_is_not_per_environment(variable, message):
    variables = built_in(CARTPOLE).description.variables | {"x": Variable(**variable)}
    with pytest.raises(InputError, match=message):
        short_cartpole(variables=variables)(expr="time")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variables": {"x": {"read": "pos", "joint": "hinge"}}}, "joint applies only"),
        ({"variables": {"x": {"read": "joint_pos", "link": "pole"}}}, "link applies only"),
        ({"variables": {"x": {"read": "quat", "offset": [0, 0, 1]}}}, "offset applies only"),
        ({"variables": {"x": {"read": "pos", "link": []}}}, "at least 1 item"),
        ({"variables": {"x": {"read": "contact"}}}, "collisions is false"),
        ({"variables": {"x": {"uniform": [0, 1], "shape": [999, 999]}}}, "at most 1,024"),
        ({"control": [{"mode": "force", "joints": ["slider"], "centre": 1}]}, "centre applies"),
        ({"control": [{"mode": "force", "joints": ["slider"]}] * 2}, "2 times"),
        ({"control": [{"mode": "force", "joints": ["slider"], "force_limit": -1}]}, "than 0"),
        ({"entities": {"robot": {"box": [1, -1, 1]}}}, "than 0"),
        ({"dt": 1e-4, "episode_seconds": 600}, "20,000 steps"),
    ],
)
def test_a_field_that_would_be_ignored_or_misread_is_refused(changes, message):
    fields = built_in(CARTPOLE).description.model_dump(exclude_unset=True, exclude={"goal"})
    with pytest.raises(ValueError, match=message):
        Description.model_validate(fields | changes)


def test_an_episode_begins_with_no_torque(scene_of):
    env = scene_of(CARTPOLE, ENVS, variables={"push": {"read": "joint_torque"}})
    env.reset([0], ["push"])
    assert (env.step(PUSH).variables["push"] == 15).all()
    env.reset([0], ["prev_push"])
    assert (env.step(PUSH).variables["prev_push"] == 0).all()


def test_preflight_warns_when_doing_nothing_scores_near_the_top(preflight):
    idle = preflight(expr="cart_pos.abs() < 0.2")
    assert idle.zero_score == 1 > idle.random_score and "Doing nothing" in idle.warnings[0]
    assert not preflight(expr="pole_angle.abs() < 0.2").warnings


def test_preflight_refuses_physics_that_diverges():
    wild = Control(mode="force", joints=["hinge"], scale=1e9, force_limit=1e9)
    with pytest.raises(PhysicsError, match="went NaN"):
        short_cartpole(control=[wild])(expr="time")
