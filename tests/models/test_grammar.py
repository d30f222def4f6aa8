"""Whatever a model picks within the grammar is a reward that runs."""

import random

import llguidance
import pytest
import torch

from rewardsmith.core.schemas.preflight import MeasuredVariable, Preflight
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.language.source import extract
from rewardsmith.prompts.models.grammar import MOST_VARIABLES, offered_variables, tidy_reward
from rewardsmith.prompts.small import small_prompt


def preflight_of(metric="action[:, 0]", **variables):
    """Each variable is a shape, or a shape with its type and unit."""
    measured = []
    for name, about in {**variables, "action": [2], "time": [], "failed": ([], "bool", "")}.items():
        shape, dtype, unit = about if isinstance(about, tuple) else (about, "float", "")
        measured.append(
            MeasuredVariable(name=name, shape=shape, dtype=dtype, unit=unit, low=-1, high=1)
        )
    return Preflight(
        variables=measured,
        dt=0.02,
        horizon=100,
        action_names=["a", "b"],
        observation_size=1,
        failures={"fell": "action[:, 0] > 1"},
        metric=metric,
        device="cpu",
        training={},
        lanes=1,
        steps_per_second=1,
        training_seconds=1,
    )


ARM = preflight_of("(hand_pos - target_pos).norm(dim=-1) < 0.05", hand_pos=[3], target_pos=[3])
ODD = preflight_of(
    angle=([], "float", "rad"),
    feet=[4, 3],
    contact=([4], "bool", ""),
    count=([], "int", ""),
    dim=[3],
    square=[1],
    cube=[2, 2, 2],
)


def random_variables(preflight):
    types = {"float": torch.float32, "bool": torch.bool, "int": torch.int64}
    return {
        prefix + variable.name: (3 * torch.randn(5, *variable.shape)).to(types[variable.dtype])
        for variable in preflight.variables
        for prefix in ("", "prev_")
    }


def random_reply(prompt, seed):
    choose = random.Random(seed).choice
    matcher = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), prompt.grammar)
    written = bytearray()
    while not matcher.is_stopped():
        written.append(choose([i for i, on in enumerate(matcher.compute_logit_bias()) if on]))
        matcher.consume_token(written[-1])
    assert not matcher.is_error(), matcher.get_error()
    return prompt.tidy(prompt.reply_start + written.decode())


@pytest.mark.parametrize("signs_only", [False, True])
@pytest.mark.parametrize("preflight", [ARM, ODD, preflight_of()], ids=["arm", "odd", "bare"])
def test_every_reply_is_a_reward_with_one_value_per_environment(preflight, signs_only):
    prompt = small_prompt("A task.", preflight, signs_only=signs_only)
    variables = random_variables(preflight)
    for seed in range(40):
        reply = random_reply(prompt, seed)
        reward = Reward(extract(reply).code)
        total, terms = reward(variables, 0.02)
        assert total.isfinite().all(), reply
        assert len(terms) == reply.count('":'), reply
        alone, _ = reward({name: value[:1] for name, value in variables.items()}, 0.02)
        torch.testing.assert_close(alone, total[:1], msg=reply)


@pytest.mark.parametrize(
    ("value", "allowed"),
    [
        ("torch.exp(-5.0 * (hand_pos - target_pos).norm(dim=-1))", True),
        ("-2.0 * (hand_pos - target_pos).norm(dim=-1)", True),
        ("torch.exp(-3.0 * (hand_pos - target_pos).norm(dim=-1))", False),  # the parent's
        ("2.0 * failed.float()", False),
        ("2.0 * (hand_pos - target_pos).norm(dim=-1)", False),
    ],
)
def test_a_copy_and_a_reversed_sign_cannot_be_written(value, allowed):
    prompt = small_prompt("A task.", ARM, parent="torch.exp(-3.0 * distance)")
    matcher = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), prompt.grammar, log_level=0)
    assert matcher.consume_tokens(list(f'\n        "near": {value},'.encode())) == allowed


def test_tidying_drops_unused_parameters_and_keeps_repeated_terms():
    body = '\n    return {{"speed": a.norm(dim=-1), "{}": b}}'
    reply = "def reward(a, b, dim, norm, speed):" + body.format("speed")
    assert tidy_reward(reply) == "def reward(a, b):" + body.format("speed_2")


def test_of_many_variables_those_in_the_metric_are_offered():
    preflight = preflight_of("v99 > 0", **{f"v{i}": [] for i in range(100)})
    names = [variable.name for variable in offered_variables(preflight)]
    assert len(names) == MOST_VARIABLES
    assert {"v99", "action"} <= set(names)
