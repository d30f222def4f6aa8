"""An export gives what training gave, without Rewardsmith."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from sqlalchemy import select
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Trial
from rewardsmith.envs.language.export import standalone
from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.reward import Reward
from rewardsmith.prompts.styles.registry import STYLES
from rewardsmith.workers.training.policy import Policy
from rewardsmith.workers.training.rewards import pay
from tests.styles.worlds import EVERY_CALL, brief_for, random_variables, scripted

UPRIGHT = """```python
def reward(base_quat, base_lin_vel, command, action, prev_action, dt):
    tilt = quat_to_euler(base_quat)[:, :2].square().sum(-1)
    speed = torch.exp(-(base_lin_vel - command).square().sum(-1))
    return {"speed": speed, "tilt": -tilt, "jerk": -dt * (action - prev_action).abs().sum(-1)}
```"""
FARTHEST = """```python
def reward(base_pos, failed, memory):
    record = memory.get("record", 0.0)
    memory["record"] = torch.maximum(record, base_pos[:, 0])
    return {"sparse": -failed.float(), "dense": base_pos[:, 0] - record}
```"""
REPLIES = {
    "auto": {"designer": FARTHEST},
    "eureka": {"designer": UPRIGHT},
    "text2reward": {"designer": UPRIGHT},
    "l2r": {"descriptor": "It trots.", "coder": EVERY_CALL["go2-walk"]},
    "auto-mc-reward": {"designer": FARTHEST},
}


def as_outsider(use, folder, **inputs):
    np.savez(folder / "inputs.npz", **inputs)
    script = Path(__file__).with_name("outsider.py")
    subprocess.run([sys.executable, "-I", script, use, folder], check=True)
    return np.load(folder / "outputs.npz")


@pytest.fixture(scope="module")
def export(stack, finished_job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    response = stack.client.get(f"/api/v1/jobs/{finished_job['id']}/export")
    zipfile.ZipFile(io.BytesIO(response.content)).extractall(folder)
    return folder


def test_every_styles_reward_pays_what_training_paid(tmp_path):
    brief, scale, dt = brief_for("go2-walk"), 0.25, 0.02
    variables = random_variables(brief, 12, 5)
    ended = variables["failed"]
    trained = {}
    for style, design in STYLES.items():
        checked = design(scripted(brief, REPLIES[style])[0]).checked
        assert checked.valid, checked.findings
        (tmp_path / f"{style}.py").write_text(standalone(checked.code, scale))
        trained[style] = scale * pay(Reward(checked.code), variables, ended, dt, Memory(5))[0]

    exported = as_outsider("rewards", tmp_path, ended=ended, dt=dt, **variables)
    for style, paid in trained.items():
        assert paid.std() > 0
        np.testing.assert_allclose(exported[style], paid, rtol=1e-5, atol=1e-6, err_msg=style)


def test_the_policy_acts_as_the_trained_one_does(stack, finished_job, export):
    about = json.loads((export / "provenance.json").read_text())["policy"]
    store = Store(Settings(home=stack.home))
    with store.read() as session:
        key = session.scalar(
            select(Trial.checkpoint).filter_by(
                candidate_id=finished_job["best"]["id"], purpose=about["from"], seed=about["seed"]
            )
        )
    policy = Policy.from_checkpoint(store.artifacts.read(key))
    # The widest rows reach past the normaliser's clip.
    spread = torch.logspace(-1, 2, 64)[:, None]
    observation = spread * torch.randn(64, 5, generator=torch.Generator().manual_seed(0))
    actions = policy(observation)

    exported = as_outsider("policy", export, observation=observation)
    assert actions.std() > 1e-3
    for format in ("onnx", "safetensors"):
        np.testing.assert_allclose(exported[format], actions, rtol=1e-4, atol=1e-5)


def test_the_policy_says_what_it_observes_and_drives(export):
    about = json.loads((export / "policy.json").read_text())
    assert (about["actions"], about["dt"], about["action_clip"]) == (["slider"], 0.02, 1)
    assert about["observation"][2] == {"expr": "pole_angle.sin()", "start": 2, "size": 1}
    assert sum(part["size"] for part in about["observation"]) == about["observation_size"]
    assert about["variables"]["cart_pos"]["unit"] == "m"


def test_tensorboard_reads_the_training_curves(stack, finished_job, export):
    points = stack.get(f"/candidates/{finished_job['best']['id']}")["curves"][0]["points"]
    events = EventAccumulator(str(export / "tensorboard" / "search-seed-0")).Reload()
    assert points[0]["terms"]
    for term in points[0]["terms"]:
        scalars = events.Scalars(f"terms/{term}")
        assert [scalar.step for scalar in scalars] == [point["steps"] for point in points]
        expected = [point["terms"][term] for point in points]
        assert [scalar.value for scalar in scalars] == pytest.approx(expected)
