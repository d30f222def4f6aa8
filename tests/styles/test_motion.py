"""The l2r calls: what they compile to, and what that code pays for."""

import contextlib
import math
import random

import llguidance
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.reward import Reward
from rewardsmith.prompts.desk import Unreadable
from rewardsmith.prompts.motion.body import Body
from rewardsmith.prompts.motion.compiler import compile_calls, manual
from rewardsmith.prompts.motion.grammar import calls_grammar
from tests.styles.worlds import EVERY_CALL, brief_for, random_variables

GO2 = brief_for("go2-walk")
GAITS = {"trot": [0, 0.5, 0.5, 0], "pace": [0, 0.5, 0, 0.5], "walk": [0, 0.5, 0.75, 0.25]}
GAITS["reversed walk"] = [0, 0.5, 0.25, 0.75]


def offered(brief):
    return {signature.partition("(")[0] for signature in manual(Body(brief))}


def test_the_calls_follow_from_the_environment():
    generic = {"hold", "track", "maximize", "minimize"}
    assert offered(brief_for("cartpole-swingup")) == generic
    assert offered(brief_for("franka-reach")) == generic | {"bring_together", "set_height"}
    assert offered(GO2) == generic | {"set_torso", "set_stepping", "set_foot"}
    assert offered(brief_for("go2-walk", description=None)) == offered(GO2)


def test_holding_an_angle_pays_most_at_the_target_and_wraps():
    reward = Reward(compile_calls(Body(brief_for("cartpole-swingup")), "hold(pole_angle, 3.1)"))
    still = torch.zeros(4, 1)
    angles = torch.tensor([3.1, -3.1, 2.0, 0.0])
    paid, _ = reward({"pole_angle": angles, "action": still, "prev_action": still}, 0.02)
    assert paid.argsort(descending=True).tolist() == [0, 1, 2, 3]


def test_secondary_aims_do_not_pay_for_doing_nothing():
    calls = (
        "hold(pole_angle, 0)\nhold(pole_vel, 0, secondary=True)\nhold(cart_pos, 0, secondary=True)"
    )
    reward = Reward(compile_calls(Body(brief_for("cartpole-swingup")), calls))
    hanging_and_swinging = {"pole_angle": [3.14, 1.6], "pole_vel": [0, 2.0], "cart_pos": [0, 1.0]}
    variables = {name: torch.tensor(values) for name, values in hanging_and_swinging.items()}
    paid, _ = reward(variables | dict.fromkeys(["action", "prev_action"], torch.zeros(2, 1)), 0.02)
    assert paid[1] > 5 * paid[0]


@pytest.mark.parametrize("asked", GAITS)
def test_stepping_pays_most_for_the_asked_gait_at_the_asked_frequency(asked):
    phases = dict(zip(["FL", "FR", "RL", "RR"], GAITS[asked], strict=True))
    reward = Reward(compile_calls(Body(GO2), f"set_stepping(2, 0.4, {phases})"))
    rivals = [(2, gait) for gait in GAITS] + [(6, asked), (0.7, asked), (0, asked)]
    frequency = torch.tensor([[float(f)] for f, _ in rivals])
    offsets = torch.tensor([GAITS[gait] for _, gait in rivals])

    def down(step):
        return ((frequency * step * 0.02 + 0.13 - offsets) % 1 >= 0.4) | (frequency == 0)

    memory, still = Memory(len(rivals)), torch.zeros(len(rivals), 12)
    total = torch.zeros(len(rivals))
    for step in range(150):
        variables = {"foot_contact": down(step + 1), "prev_foot_contact": down(step)}
        total += reward(variables | {"action": still, "prev_action": still}, 0.02, memory)[0]
    best, second = total.topk(2).values
    assert rivals[total.argmax()] == (2, asked) and best > 1.3 * second


@pytest.mark.parametrize(
    ("calls", "line", "cause"),
    [
        ("hold('base_pos.z', 0.3)\nset_torsos(height=0.3)", 2, "nearest is 'set_torso'"),
        ("hold('base_pos.q', 1)", 1, "unknown component of base_pos"),
        ("track('base_pos', 'dof_pos')", 1, "12 values where 3 values"),
        ("hold('time', 1e999)", 1, "finite"),
        ("hold('time', 1, within=0)", 1, "within"),
        ("hold('time', math.pi / 2)", 1, "not formulas"),
        ("set_stepping(2, 0.5, {'FX': 0})", 1, "unknown foot"),
        ("for foot in feet: set_foot(foot, 0)", 1, "only calls"),
        ("set_torso()", None, "no call sets a main aim"),
        ("The robot should walk.", 1, "not Python"),
    ],
)
def test_a_bad_call_is_named_with_its_line(calls, line, cause):
    with pytest.raises(Unreadable, match=cause) as refusal:
        compile_calls(Body(GO2), f"Here:\r\n```python\n{calls}\n```")
    assert refusal.value.result.findings[0].line == line


NAMES = ["base_pos", "base_pos.z", "command.yaw rate", "foot_pos", "foot_pos.FL.z", "dof_pos[3]"]
NAMES += ["foot_contact.RR", "base_quat", "time", "FL", "", "x\n", '"']
ARGUMENTS = st.one_of(
    st.sampled_from(NAMES).map(repr),
    st.sampled_from([*NAMES, "None", "True", "[1, 2, 3]", "{'FL': 0, 'RR': -1.5}", "*a", "{[]}"]),
    st.sampled_from([0, -1, 0.3, 0.5, 2, 1e-30, 1e30, math.inf]).map(str),
    st.text(max_size=4),
)
CALLS = st.builds(
    lambda name, arguments: f"{name}({', '.join(arguments)})",
    st.sampled_from(sorted(offered(GO2))),
    st.lists(ARGUMENTS, min_size=1, max_size=3),
) | st.sampled_from(EVERY_CALL["go2-walk"].splitlines())


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(CALLS, min_size=1, max_size=2))
def test_any_calls_are_refused_or_compile_to_a_reward_that_is_never_negative(calls):
    with contextlib.suppress(Unreadable):
        reward = Reward(compile_calls(Body(GO2), "\n".join(calls)))
        total, _ = reward(random_variables(GO2, 5), 0.02, Memory(5))
        assert total.shape == (5,) and total.isfinite().all() and (total >= 0).all()


@pytest.mark.parametrize("env", EVERY_CALL)
def test_whatever_the_grammar_allows_ends_and_compiles(env):
    body, choices = Body(brief_for(env)), random.Random(0)
    matcher = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), calls_grammar(body))
    for _ in range(20):
        matcher.reset()
        reply = "```python\n"
        while not matcher.is_stopped():
            allowed = matcher.compute_logit_bias()
            byte = choices.choice([byte for byte in range(128) if allowed[byte]])
            matcher.consume_token(byte)
            reply += chr(byte)
        assert reply.endswith("\n```") and not matcher.is_error()
        try:
            Reward(compile_calls(body, reply))
        except Unreadable as refusal:
            assert "equals itself" in str(refusal)
