import json
import subprocess
import sys
from pathlib import Path

import safetensors.torch
import torch

from rewardsmith.envs.language.export import standalone
from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.language.source import extract

CASES = Path(__file__).parents[1] / "validator" / "cases"
REWARDS = {path.stem: extract(path.read_text()).code for path in CASES.glob("valid-*")}
REWARDS["helpers"] = """
def reward(q, hand_vel):
    return wrap_angle(quat_to_euler(quat_mul(q, q))[:, 0]) + quat_rotate_inverse(q, hand_vel)[:, 1]
"""
REWARDS["names-of-the-export"] = """
from torch import tanh as on_device
SCALE, PARAMETERS = 3.0, 2.0
def quat_rotate(q, v, SCALE=SCALE):
    return SCALE * v
def len(x):
    return x.norm(dim=-1)
def total_reward(q, hand_vel):
    own = quat_rotate(q, hand_vel, SCALE=5.0) + quat_rotate(q, hand_vel)
    return on_device(len(own + quat_rotate_inverse(q, hand_vel)) / SCALE / PARAMETERS)
"""

OUTSIDER = """
import json, runpy, sys
sys.modules["rewardsmith"] = None
from safetensors.torch import load_file
steps, paid = load_file("steps.safetensors"), {}
for name in sys.argv[1:]:
    export = runpy.run_path(name + ".py")
    memory = export["Memory"](5) if "Memory" in export else None
    paid[name] = [export["SCALE"]]
    for t, ended in enumerate(steps["ended"]):
        variables = {key: value[t] for key, value in steps.items()} | {"dt": 0.02}
        paid[name].append(export["total_reward"](variables, memory).tolist())
        memory and memory.reset(ended)
    try:
        export["total_reward"]({"time": steps["time"][0]})
    except KeyError as missing:
        paid[name].append("needs" in str(missing))
print(json.dumps(paid))
"""


def test_the_export_pays_what_training_paid_without_rewardsmith(tmp_path):
    random = torch.Generator().manual_seed(0)
    shapes = dict.fromkeys(("hand_pos", "prev_hand_pos", "hand_vel", "target_pos"), (3,))
    shapes |= {"q": (4,), "time": (), "ended": ()}
    steps = {name: torch.rand(6, 5, *shape, generator=random) for name, shape in shapes.items()}
    steps["ended"] = steps["ended"] < 0.3
    safetensors.torch.save_file(steps, tmp_path / "steps.safetensors")

    trained = {}
    for name, code in REWARDS.items():
        (tmp_path / f"{name}.py").write_text(standalone(code, 0.25))
        reward, memory, trained[name] = Reward(code), Memory(5), [0.25]
        for t, ended in enumerate(steps["ended"]):
            variables = {key: value[t] for key, value in steps.items()}
            trained[name].append(reward(variables, 0.02, memory)[0].tolist())
            memory.reset(ended)
        trained[name].append(True)  # it raised for a missing variable

    command = [sys.executable, "-c", OUTSIDER, *REWARDS]
    outsider = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert outsider.returncode == 0, outsider.stderr
    assert json.loads(outsider.stdout) == trained


def test_constants_follow_the_variables_to_their_device():
    code = """
POINTS = [torch.zeros(3), (torch.ones(3),)]
WEIGHTS = {"near": torch.ones(3)}
def gap(x, origin=torch.zeros(3), *, unit=torch.ones(3)):
    return (x - origin) / unit
def reward(x, bias=torch.ones(3)):
    return (WEIGHTS["near"] * gap(x) - POINTS[0] - POINTS[1][0] + bias).sum(dim=-1)
"""
    export = {}
    exec(standalone(code, 1.0), export)
    assert export["total_reward"]({"x": torch.ones(2, 3)}).tolist() == [3, 3]
    assert export["total_reward"]({"x": torch.ones(2, 3, device="meta")}).is_meta


def test_an_export_can_be_given_back_as_a_reward():
    code = REWARDS["valid-memory"]
    assert extract(standalone(code, 1.0)).code == code


def test_only_the_helpers_in_use_are_exported():
    text = standalone(REWARDS["valid-plain"], 1.0)
    assert "def quat_" not in text and "class Memory" not in text
