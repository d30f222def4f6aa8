import math

import pytest
import torch
from scipy.spatial.transform import Rotation

from rewardsmith.core.errors import InputError, RewardError
from rewardsmith.core.schemas.job import Metric
from rewardsmith.envs.language import helpers
from rewardsmith.envs.language.expression import Expression
from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.language.source import extract, metric_as_reward

CODE = "def reward(x):\n    return 2 * x\n"
X = torch.tensor([1.0, 2.0, 3.0])


def run(code, **variables):
    total, terms = Reward(code)({"x": X} | variables, 0.5)
    return total.tolist(), {name: term.tolist() for name, term in terms.items()}


@pytest.mark.parametrize(
    ("text", "offset"),
    [
        (CODE, 0),
        ("\ufeff" + CODE.replace("\n", "\r\n"), 0),
        (f"Why.\n\n```python\n{CODE}```\nMore.", 3),
        (f"Why.\n~~~\n{CODE}", 2),
        (f"Here it is:\n{CODE}\nIt doubles x.", 1),
        (
            f"Old:\n```\ndef reward(x): return x\n```\nNow:\n```\n{CODE}```\n```\nreward(1)\n```",
            6,
        ),
        ("1. Why.\n   ```py\n   def reward(x):\n       return 2 * x\n   ```", 2),
        (f"from __future__ import annotations\n@torch.jit.script\n{CODE}", 2),
    ],
)
def test_the_code_is_found_in_what_surrounds_it(text, offset):
    source = extract(text)
    assert (source.code, source.line_offset) == (CODE, offset)


def test_a_helper_in_an_earlier_block_is_kept():
    text = "A.\n```\ndef two(): return 2\n```\nB.\n```\ndef reward(x): return two() * x\n```"
    source = extract(text)
    assert run(source.code)[0] == [2, 4, 6] and source.rationale == "A.\nB."


def test_the_three_forms_of_result():
    assert run(CODE) == ([2, 4, 6], {"total": [2, 4, 6]})
    summed = run("def reward(x, dt): return {'on': x > 1, 'step': dt}")
    assert summed == ([0.5, 1.5, 1.5], {"on": [0, 1, 1], "step": [0.5] * 3})
    shown = run("def compute_reward(x): return -x, {'x': x, 'odd': 'text'}")
    assert shown == ([-1, -2, -3], {"x": [1, 2, 3]})


def test_a_call_changes_neither_its_inputs_nor_the_next_call():
    reward = Reward(
        "N = torch.zeros(())\ndef reward(x):\n    n = N\n    n += 1\n    x += n\n    return x"
    )
    assert [reward({"x": X}, 0.1)[0].tolist() for _ in range(2)] == [[2, 3, 4]] * 2


def test_constants_are_made_on_the_inputs_device():
    code = "A = torch.tensor([1.0])\ndef reward(x): return {'a': x * A * torch.ones(3), 'b': 1}"
    assert Reward(code)({"x": X.to("meta")}, 0.1)[0].device.type == "meta"
    assert Expression("x + torch.ones(3)")({"x": X.to("meta")}).device.type == "meta"


def test_a_failure_names_its_line():
    with pytest.raises(RewardError, match=r"^line 2: IndexError"):
        run("def pick(x):\n    return x[:, 0]\ndef reward(x):\n    return pick(x)")
    with pytest.raises(RewardError, match="at most 64 terms"):
        run("def reward(x): return {'a\\nb': x}")


def test_memory_starts_afresh_with_each_episode():
    memory = Memory(3)
    assert memory.get("a", 7.0).tolist() == [7, 7, 7]
    memory["a"], memory["b"] = X, X[:, None].expand(3, 2)
    memory.get("a").zero_()
    memory.reset(torch.tensor([False, True, False]))
    assert memory.get("a", 7.0).tolist() == [1, 7, 3]
    assert memory.get("a", -X).tolist() == [1, -2, 3]
    assert memory.get("b", 0.0).tolist() == [[1, 1], [0, 0], [3, 3]]
    memory["a"] = 5
    assert memory.get("a", 7.0).tolist() == [5, 5, 5]


def test_the_quaternion_helpers_agree_with_scipy():
    a, b = Rotation.random(20, random_state=0), Rotation.random(20, random_state=1)
    q, p = (torch.tensor(each.as_quat()).roll(1, -1) for each in (a, b))
    v = torch.linspace(-1, 1, 60, dtype=torch.float64).view(20, 3)
    pairs = [
        (helpers.quat_rotate(q, v), a.apply(v.numpy())),
        (helpers.quat_rotate_inverse(q, v), a.inv().apply(v.numpy())),
        (helpers.quat_rotate(helpers.quat_mul(q, p), v), (a * b).apply(v.numpy())),
        (helpers.quat_to_euler(q), a.as_euler("xyz")),
        (helpers.quat_rotate(q, v[:, None].expand(20, 4, 3))[:, 2], a.apply(v.numpy())),
        (helpers.quat_rotate(q, torch.tensor([0, 0, 1])), a.apply([0, 0, 1])),
    ]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours, torch.tensor(theirs))
    assert helpers.wrap_angle(torch.tensor(1.5 * math.pi)) == pytest.approx(-0.5 * math.pi)


def test_expressions():
    expression = Expression("sum(x * k for k in (1, dt))  # a comment")
    assert expression.names == {"x", "dt"}
    assert expression({"x": X, "dt": 0.5}).tolist() == [1.5, 3, 4.5]
    assert Expression("[x, 0]")({"x": X}).tolist() == [[1, 0], [2, 0], [3, 0]]
    assert Expression("[[1, 2], [3, 4]]")({}).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="join conditions with &"):
        Expression("x > 1 and x < 3")({"x": X})


def test_the_metric_as_a_reward_pays_its_worst_for_lost_steps():
    assert run(metric_as_reward(Metric(expr="x > 1")))[0] == [0, 1, 1]
    assert run(metric_as_reward(Metric(expr="-x", worst=-3)))[0] == [2, 1, 0]


@pytest.mark.parametrize(
    "ended", [[False, False, True, True], [0, 0, 1, 1], [0.0, 0.0, 1.0, 1.0], [2, 3]], ids=str
)
def test_memory_takes_any_kind_of_dones(ended):
    memory = Memory(4)
    memory["seen"] = 5.0
    memory.reset(torch.tensor(ended))
    assert memory.get("seen", 0.0).tolist() == [5, 5, 0, 0]


def test_memory_does_not_guess_between_a_mask_and_indices():
    with pytest.raises(ValueError, match="bool mask"):
        Memory(2).reset(torch.tensor([0, 1]))
