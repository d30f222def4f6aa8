"""Existing classes behind the adapter, and the exported drop-in inside them, in real Genesis."""

import runpy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import PythonClass
from rewardsmith.core.schemas.heat import HeatRequest
from rewardsmith.envs.adapter.dropin import drop_in
from rewardsmith.envs.adapter.environment import AdaptedEnvironment
from rewardsmith.envs.adapter.loading import load_factory
from rewardsmith.envs.language.export import standalone
from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.opening import start_genesis
from rewardsmith.workers.training.heat import Heat

EXAMPLE = Path(__file__).parents[2] / "examples" / "own-class"
N = 12
# For each class: the variable that holds its joint angles, its dt and its real horizon.
CLASSES = {
    "make_env": ("arm_dof_pos", 0.02, 76),
    "ResetsFirst": ("angles", 0.02, 12),
    "PaysInline": ("robot_angles", 0.04, 9),
}
each_class = pytest.mark.parametrize("factory", CLASSES)


@pytest.fixture(autouse=True)
def genesis(monkeypatch):
    monkeypatch.chdir(Path.cwd())  # loading a class enters its folder
    start_genesis()
    with torch.inference_mode():  # as in training
        yield


def described(factory, **fields):
    file = (
        EXAMPLE / "arm_env.py" if factory == "make_env" else Path(__file__).with_name("classes.py")
    )
    return PythonClass(python=f"{file}:{factory}", paths=[str(EXAMPLE)], **fields)


@cache
def adapted(factory):
    return AdaptedEnvironment(described(factory), N)


def actions(steps):
    """Half of the environments turn until they fail. Some actions are beyond -1..1."""
    noise = 0.3 * torch.randn(steps, N, 2, generator=torch.Generator().manual_seed(0))
    noise[:, ::2] += 1.5
    return noise


@each_class
def test_the_step_and_the_horizon_are_measured(factory):
    _, dt, horizon = CLASSES[factory]
    env = adapted(factory)
    env.reset([0], ["time"])
    steps = [env.step(torch.zeros(N, 2)) for _ in range(horizon + 1)]

    assert (env.dt, env.horizon) == (dt, horizon)
    assert [int(step.timed_out.sum()) for step in steps] == [0] * (horizon - 1) + [N, 0]
    assert not any(step.failed.any() for step in steps)
    assert [step.variables["time"][0] for step in steps[-2:]] == pytest.approx([horizon * dt, dt])


@each_class
def test_a_failing_step_shows_the_state_before_the_reset(factory):
    angles = CLASSES[factory][0]
    joint, limit = (1, 3) if factory == "make_env" else (0, 0.5)
    env = adapted(factory)
    env.reset([0], [angles, f"prev_{angles}", "failed", "action", "prev_action"])
    steps = [env.step(action) for action in actions(40)]
    seen = {name: torch.stack([s.variables[name] for s in steps]) for name in steps[0].variables}
    ended = torch.stack([step.failed | step.timed_out for step in steps])[:-1]

    assert seen["failed"][:, ::2].any(dim=0).all()
    assert (seen[angles][..., joint][seen["failed"]] > limit).all()
    assert torch.equal(seen["action"], actions(40).clamp(-1, 1))
    for name in (angles, "action"):
        assert torch.equal(seen[f"prev_{name}"][1:][~ended], seen[name][:-1][~ended])
    assert not seen["prev_action"][1:][ended].any()
    start = 1.6 if factory == "make_env" else 0.05
    assert (seen[f"prev_{angles}"][1:][ended][:, joint] - start).abs().max() <= 0.051


def test_variables_are_what_the_own_reward_saw():
    env = adapted("make_env")
    env.reset([0], ["tip_pos", "goal", "actions", "last_actions", "home"])
    for action in actions(30):
        step = env.step(action)
        seen = SimpleNamespace(**step.variables)
        own = (seen.goal - seen.tip_pos).square().sum(dim=1)
        own += 0.05 * (seen.actions - seen.last_actions).square().sum(dim=1)
        torch.testing.assert_close(step.own_reward, -0.02 * own)
        assert torch.equal(seen.actions, action.clamp(-2, 2))
    assert seen.home.shape == (N, 2)


def test_discovery_finds_properties_and_leaves_out_bookkeeping():
    assert {"robot_angles", "robot_entity_pos"} <= adapted("PaysInline").annotations.keys()
    # It is copied before a reset on some steps, and after it was overwritten on the others.
    assert "last_actions" not in adapted("PaysInline").annotations
    found = adapted("ResetsFirst").annotations
    assert found["own_prev_actions"].about == "self.prev_actions"
    assert "error" in found  # which only a step creates
    assert not {"rew_buf", "obs_buf", "episode_length_buf"} & found.keys()


@each_class
def test_a_lanes_start_depends_on_its_seed_alone(factory):
    env = adapted(factory)
    first, second, third = env.reset([7, 8, 7], []).chunk(3)
    for action in actions(5):
        env.step(action)
    again = env.reset([8, 9, 9], []).chunk(3)[0]

    assert torch.equal(first, third)
    assert torch.equal(second, again)
    assert not torch.equal(first, second)
    assert len(first.unique(dim=0)) == len(first)


def test_stagger_spreads_the_first_endings():
    env = adapted("ResetsFirst")
    env.reset([0], [], stagger=True)
    endings = [int(env.step(torch.zeros(N, 2)).timed_out.sum()) for _ in range(env.horizon)]
    assert sum(endings) == N
    assert max(endings) < N / 2


@each_class
def test_a_physics_nan_restarts_only_its_environment(factory):
    angles = CLASSES[factory][0]
    env = adapted(factory)
    env.reset([0], [angles, "failed"])
    velocity = torch.zeros(N, 2)
    velocity[3] = torch.nan
    env.scene.rigid_solver.set_dofs_velocity(velocity)
    steps = [env.step(torch.zeros(N, 2)) for _ in range(25)]

    assert steps[0].broken.nonzero().tolist() == steps[0].timed_out.nonzero().tolist() == [[3]]
    assert not any(step.broken.any() for step in steps[1:])
    for step in steps:
        assert not step.variables["failed"].any()
        assert all(t.isfinite().all() for t in (step.observation, step.own_reward))
        assert step.variables[angles].isfinite().all()


@each_class
def test_the_drop_in_pays_what_training_did(factory, tmp_path):
    angles = CLASSES[factory][0]
    code = f"""
def reward({angles}, prev_{angles}, action, prev_action, dt, time, failed, memory):
    memory["sum"] = memory.get("sum", 1.0) + {angles}[:, 0]
    return {{
        "speed": ({angles} - prev_{angles}).sum(dim=-1) / dt,
        "jerk": (action - prev_action).square().sum(dim=-1),
        "rest": memory["sum"] + time - 10 * failed.float(),
    }}
"""
    env, reward, memory = adapted(factory), Reward(code), Memory(N)
    (tmp_path / "reward.py").write_text(standalone(code, scale=0.25))
    (tmp_path / "dropin.py").write_text(drop_in(SimpleNamespace(dt=env.dt, horizon=env.horizon)))
    assert "import rewardsmith" not in (tmp_path / "dropin.py").read_text()
    assert "from rewardsmith" not in (tmp_path / "dropin.py").read_text()
    own = runpy.run_path(tmp_path / "dropin.py")["install"](load_factory(described(factory))(N))

    # Both run out one episode, and from then on draw the same random numbers.
    env.reset([0], reward.inputs)
    trained, paid = [], []
    env._env.episode_length_buf[:] = env.horizon
    torch.manual_seed(1)
    for action in actions(40):
        step = env.step(action)
        trained.append(0.25 * reward(step.variables, env.dt, memory)[0])
        memory.reset(step.failed | step.timed_out)
    own.episode_length_buf[:] = env.horizon
    torch.manual_seed(1)
    paid = [own.step(action)[-3] for action in actions(40)]
    torch.testing.assert_close(torch.stack(paid)[1:], torch.stack(trained)[1:])

    if hasattr(own, "reset"):
        own.reset()
        terms = own.step(torch.zeros(N, 2))[-1]["reward_terms"]
        assert not terms["jerk"].any()
        start = -0.8 if factory == "make_env" else 0.05
        assert (terms["rest"] - (1 + start + env.dt)).abs().max() <= 0.051


@pytest.mark.parametrize(
    ("python_class", "message"),
    [
        (described("broken_factory"), r"classes.py, line \d+: KeyError: 'num_obs'"),
        (described("ResetFirst"), "the nearest is 'ResetsFirst'"),
        (described("Manipulator"), "lacks num_envs"),
        (described("HidesItsReset"), "before their last state can be read"),
        (described("make_env", variables={"gaol": {}}), "the nearest is 'goal'"),
    ],
)
def test_a_class_that_cannot_be_adapted_is_refused(python_class, message):
    with pytest.raises(InputError, match=message):
        AdaptedEnvironment(python_class, N)


def test_a_curriculum_follows_its_own_policy_and_no_other():
    env = AdaptedEnvironment(described("Curriculum", lanes=1), N)

    def train(checkpoint):
        request = HeatRequest(
            metric="total",
            training={"envs": N, "rollout": 4},
            updates=1,
            lanes=[{"code": None, "seed": 0, "start_seed": 0}],
        )
        heat = Heat(env, request, [checkpoint])
        return heat.run().lanes[0].progress, heat.checkpoint(0)

    first, checkpoint = train(None)
    assert train(None)[0] == first
    later = train(checkpoint)[0]
    train(None)
    assert train(checkpoint)[0] == later > first + 10
