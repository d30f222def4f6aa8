"""Rewards pass the validator, motion calls compile, and the export's examples run."""

import json
import re
import sys
from types import ModuleType

import pytest
import safetensors.torch
import torch

from rewardsmith.envs.language.export import standalone
from rewardsmith.envs.language.outline import Outline
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.language.source import extract
from rewardsmith.envs.resolve import built_in, catalog
from rewardsmith.prompts.motion.body import Body
from rewardsmith.prompts.motion.compiler import compile_calls
from rewardsmith.workers.validator.probe import examine
from tests.docs.pages import blocks, for_each
from tests.docs.standins import EPISODES, listed_shapes, states_of
from tests.styles.worlds import brief_for

PYTHON = blocks("python", "py")


def matching(pattern):
    return [block for block in PYTHON if re.search(pattern, block.text, re.MULTILINE)]


REWARDS = matching(r"^def (compute_)?reward\b")


def assert_valid(code):
    """In the first built-in environment that has its variables."""
    needed = set(Outline(code).inputs)
    fitting = (states for states in map(states_of, catalog()) if needed <= states.rows.keys())
    states = next(fitting, None)
    assert states, f"no built-in environment has all of {needed}"
    result = examine(code, states)
    assert result.valid, result.findings


@for_each("block", PYTHON)
def test_an_example_compiles(block):
    compile(block.text, str(block), "exec")


@for_each("block", REWARDS)
def test_a_reward_passes_the_validator(block):
    assert_valid(extract(block.text).code)


@for_each("block", matching(r"^set_(torso|stepping)\("))
def test_motion_calls_compile_to_a_valid_reward(block):
    assert_valid(compile_calls(Body(brief_for("go2-walk")), block.text))


@for_each("block", matching(r"^from reward import"))
def test_an_exported_reward_is_used_as_shown(block, monkeypatch):
    """With the reward of docs/rewards.md that has memory, or with the one that has none."""
    ours = (example.text for example in REWARDS if example.page.name == "rewards.md")
    code = next(text for text in ours if ("memory" in text) == ("Memory" in block.text))
    module = ModuleType("reward")
    exec(standalone(code, 0.5), vars(module))
    monkeypatch.setitem(sys.modules, "reward", module)

    variables = {name: rows[0, :EPISODES] for name, rows in states_of("franka-reach").rows.items()}
    scope = {"variables": variables, "num_envs": EPISODES, "done": variables["failed"], **variables}
    exec(block.text, scope)
    memory = module.Memory(EPISODES) if "memory" in code else None
    assert torch.equal(scope["paid"], 0.5 * Reward(code)(variables, 0.02, memory)[0])


@for_each("block", matching(r'"policy\.safetensors"'))
def test_the_network_written_out_is_the_one_that_torch_computes(block, tmp_path, monkeypatch):
    torch.manual_seed(0)
    first, second = torch.nn.Linear(5, 8), torch.nn.Linear(8, 2)
    mean, std, observation = torch.randn(5), torch.rand(5) + 0.1, 10 * torch.randn(7, 5)
    weights = torch.nn.ModuleList([first, second]).state_dict(prefix="layers.")
    weights |= {"observation.mean": mean, "observation.std": std}
    monkeypatch.chdir(tmp_path)
    safetensors.torch.save_file(weights, "policy.safetensors")
    network = {"layers": 2, "observation_clip": 5}
    (tmp_path / "policy.json").write_text(json.dumps({"network": network}))

    scope = {"observation": observation.numpy()}
    exec(block.text, scope)
    expected = second(first(((observation - mean) / std).clamp(-5, 5)).relu())
    assert torch.allclose(torch.from_numpy(scope["x"]), expected, atol=1e-5)


@pytest.mark.parametrize("env", catalog())
def test_the_catalog_page_lists_the_variables_that_rewards_get(env):
    variables = built_in(env).description.variables
    visible = {name for name, variable in variables.items() if not variable.hidden}
    assert set(listed_shapes()[env]) == visible | {"action"}
