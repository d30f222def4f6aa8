"""Reading a signed reward, a verdict and a drafted metric."""

import contextlib

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rewardsmith.core.errors import InputError
from rewardsmith.envs.language.reward import Reward
from rewardsmith.prompts.desk import Unreadable
from rewardsmith.prompts.metric import read_metric
from rewardsmith.prompts.signs import keep_only_signs
from rewardsmith.prompts.styles.auto_mc_reward import wants_revision

seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)
TERMS = st.sampled_from(["x", "-3 * y", "x - y", "torch.where(x > 0, y, 0.0)", "scaled(y)"])
ENDINGS = st.sampled_from(
    [
        '    return {{"sparse": {0}, "dense": {1}}}  # größer',
        '    é = "é"; return {{"dense": {1},\n"Sparse": {0}}}',
        '    parts = {{"sparse": {0}, "dense": {1}}}\n    return parts',
        '    return {{"sparse": {0}, "dense_a": 2 * ({1}), "dense_b": -({1})}}',
        '    if dt < 0:\n        return {{"dense": x}}\n    return {{"sparse": {0}, "dense": {1}}}',
    ]
)


@seeded
@given(TERMS, TERMS, ENDINGS, st.sampled_from(["\n", "\r\n"]))
def test_only_the_signs_are_paid_however_the_reward_is_written(sparse, dense, ending, newline):
    head = "def compute_reward(x, y, dt):\n    def scaled(v):\n        return 7 * v\n"
    reply = f"Why.\n```python\n{head}{ending.format(sparse, dense)}\n```".replace("\n", newline)
    variables = {"x": torch.tensor([-2.0, 0, 0.01, 5]), "y": torch.tensor([3.0, 0, -0.2, 5])}
    _, raw = Reward(f"{head}    return {{'s': {sparse}, 'd': {dense}}}")(variables, 0.02)
    code = keep_only_signs(reply)
    total, _ = Reward(code)(variables, 0.02)
    assert torch.allclose(total, raw["s"].sign() + 0.1 * raw["d"].sign())
    assert keep_only_signs(code).count("torch.sign") == code.count("torch.sign")


@pytest.mark.parametrize("result", ["x + 1", "x, {'sparse': x}", "{'sparse': x, 'extra': x}"])
def test_a_result_that_would_escape_the_sign_rule_is_refused(result):
    with pytest.raises(Unreadable, match="sparse"):
        keep_only_signs(f"def reward(x):\n    return {result}")


def test_the_last_verdict_counts():
    assert wants_revision("I would say VERDICT: APPROVE, but no.\n\n**Verdict**: `REVISE`")
    assert not wants_revision("Nothing to revise.\nVERDICT: APPROVE")
    assert not wants_revision("Perhaps revise it.")


def test_a_metric_is_read_with_its_slices_and_quotes():
    reply = "Why.\r\n```yaml\r\nexpr: 'pos[:, 2] > 1'\r\nOver: Final\r\nprogress: pos[:, 2]\r\n```"
    metric = read_metric(reply, ["pos"])
    assert (metric.expr, metric.over, metric.progress) == ("pos[:, 2] > 1", "final", "pos[:, 2]")
    with pytest.raises(InputError, match="none of the environment's variables"):
        read_metric("expr: 1.0", ["pos"])


@seeded
@given(st.lists(st.sampled_from(["expr:", "over: ", "worst:", "\n", "pos", "'"]) | st.text()))
def test_any_reply_gives_a_metric_over_a_variable_or_a_cause(pieces):
    with contextlib.suppress(InputError):
        assert "pos" in read_metric("".join(pieces), ["pos"]).expr


@pytest.mark.parametrize(
    "field",
    ["(pos > 1) # far\n  & (vel < 2)", "(pos > 1)\n& (vel < 2)", ">-\n  (pos > 1) &\n  (vel < 2)"],
)
def test_a_metric_over_several_lines_is_read_whole(field):
    metric = read_metric(f"```\nexpr: {field}\nover: any\n```\n  It needs both.", ["pos", "vel"])
    assert (metric.expr, metric.over) == ("(pos > 1) & (vel < 2)", "any")
