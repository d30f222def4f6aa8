import re
from pathlib import Path

import pytest
import torch

from rewardsmith.core.files import load_yaml, read_text
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.resolve import built_in, catalog, resolve
from rewardsmith.workers.training.evaluation import record_episodes
from rewardsmith.workers.training.rewards import replay_reward

ROOT = Path(__file__).parents[2]
ENVS = 6


def documented(name):
    """The shapes by variable, from the environment's row in the manual's table of variables."""
    table = (ROOT / "docs/catalog.md").read_text().partition("## Variables")[2]
    row = re.search(rf"^\| `{name}` \|(.*)\|$", table, re.MULTILINE)[1]
    return {
        variable: tuple(map(int, re.findall(r"\d+", shape)))
        for names, shape in re.findall(r"([^;]*?): `\((.*?)\)`", row)
        for variable in re.findall(r"`(\w+)`", names)
    }


@pytest.mark.parametrize("name", catalog())
def test_a_built_in_environment_runs_as_documented(scene_of, name):
    env, description = scene_of(name, ENVS), built_in(name).description
    reward, random = Reward(description.reference), torch.Generator().manual_seed(0)
    observations = []

    def act(observation):
        observations.append(observation)
        return torch.randn(ENVS, len(env.action_names), generator=random)

    wanted = {*env.annotations, *reward.inputs}
    recording = record_episodes(env, act, description.metric, [3, 3, 4], wanted)
    shapes = {name: tuple(recording.variables[name].shape[2:]) for name in env.annotations}
    assert shapes == documented(name) | {"time": (), "failed": ()}
    total, _ = replay_reward(reward, recording, env.dt)
    for values in (*recording.variables.values(), *observations, total, recording.scores):
        assert values.isfinite().all()
    assert description.task and description.metric.progress

    first = observations[0].view(3, 2, -1)
    assert torch.equal(first[0], first[1]) and not torch.equal(first[0], first[2])
    assert torch.equal(env.reset([3, 3, 4], ()), observations[0])


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.yaml")), ids=lambda file: file.stem)
def test_an_example_job_resolves(file, tmp_path):
    spec = JobSpec.model_validate(load_yaml(read_text(file)))
    description = resolve(spec.env, Store(Settings(home=tmp_path))).description
    assert spec.metric or spec.task == description.task


def test_the_drone_hovers_at_action_zero_and_turns_about_its_own_axes(scene_of):
    env = scene_of("drone-hover", ENVS)
    env.reset([0], ["base_pos", "base_ang_vel", "base_lin_vel", "projected_gravity"])
    action = torch.zeros(ENVS, 4)
    action[1] = torch.tensor([-0.3, 0.3, -0.3, 0.3])  # yaw left, then roll
    for _ in range(25):
        step = env.step(action)
    assert step.variables["base_pos"][0].tolist() == pytest.approx([0, 0, 1], abs=1e-3)
    spin = step.variables["base_ang_vel"][1]
    assert spin[2] > 5 and spin[:2].abs().max() < 1e-2

    action[1] = torch.tensor([-0.3, -0.3, 0.3, 0.3])
    roll = env.step(action).variables["base_ang_vel"][1]
    assert roll[0] > 0.5 and roll[1].abs() < 0.15 * roll[0]


def test_air_time_holds_the_finished_swing_on_touch_down(scene_of):
    env = scene_of("go2-walk", ENVS)
    random = torch.Generator().manual_seed(0)
    env.reset([0], ["foot_contact", "prev_foot_contact", "foot_air_time", "prev_foot_air_time"])
    landings = 0
    for _ in range(40):
        now = env.step(torch.randn(ENVS, 12, generator=random)).variables
        contact, was, air = now["foot_contact"], now["prev_foot_contact"], now["foot_air_time"]
        assert torch.equal(air[contact & ~was], now["prev_foot_air_time"][contact & ~was])
        assert (air[contact & was] == 0).all() and (air[~contact] > 0).all()
        landings += int((air[contact & ~was] > env.dt).sum())
    assert landings > 10
