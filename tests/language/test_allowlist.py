import ast
import importlib

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rewardsmith.core.errors import InputError
from rewardsmith.envs.language import vocabulary
from rewardsmith.envs.language.expression import Expression
from rewardsmith.envs.language.outline import Outline, Refusal
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.language.source import extract

# None of these is ever run: the static check must refuse each by itself.
OUTSIDE = [
    "import os",
    "from torch import load",
    "from torch import *",
    "from . import torch",
    "import torch.serialization",
    "import math as torch",
    "from torch import nn; nn.Linear(1, 1)",
    "from typing import get_type_hints; get_type_hints(reward)",
    "import typing; typing.sys",
    "from typing import __builtins__ as shared",
    "from typing import EXCLUDED_ATTRIBUTES as shared; shared += []",
    "from torch import jit; jit.load('file')",
    "torch.FloatTensor(3)",
    "isinstance(x, (torch.Tensor, open))",
    "with torch.no_grad(): open('file')",
    "raise SystemExit",
    "open('file')",
    "getattr(x, 'numpy')",
    "type(x)",
    "__import__('os')",
    "x.__class__",
    "reward.__globals__",
    "'{0.shape}'.format(x)",
    "f'{x.__class__}'",
    "(i for i in x).gi_frame",
    "alias = torch",
    "[torch.linalg]",
    "torch.os",
    "torch.manual_seed(0)",
    "torch.set_default_dtype(torch.float64)",
    "torch.randn(3)",
    "x.normal_()",
    "torch.nn.functional.dropout(x)",
    "torch.empty(3)",
    "torch.Tensor(3)",
    "isinstance = lambda a, kind: kind(3)",
    "x.numpy()",
    "x.to('cuda:0')",
    "torch.asarray(b'shared')",
    "x.untyped_storage()",
    "x.as_strided((9,), (9,))",
    "torch.exp = abs",
    "reward.data = x",
    "global counter",
    "class Thing: pass",
    "with torch.enable_grad(): pass",
    "yield x",
    "y: print('hello') = 1",
    "def inner(open=open): pass",
]


@pytest.mark.parametrize("statement", OUTSIDE)
def test_what_is_not_a_pure_operation_is_refused_with_its_line(statement):
    with pytest.raises(Refusal) as refusal:
        Outline(f"def reward(x):\n    {statement}\n    return x")
    assert refusal.value.findings[0].line == 2


def test_a_top_level_name_cannot_stand_in_for_a_builtin():
    # Unbound, it would be Python's own function in the export.
    with pytest.raises(Refusal, match="open is not allowed"):
        Outline("for open in []: pass\ndef reward(x):\n    return open(x)")


def test_a_local_name_may_match_a_builtin():
    code = "def reward(x):\n    dir, input = x, 2\n    return sum(dir * i for i in [input])"
    assert Reward(code)({"x": torch.ones(2)}, 0.1)[0].tolist() == [2, 2]


@pytest.mark.parametrize(
    "code",
    [
        "SEEN = {}\ndef reward(x):\n    SEEN['x'] = x\n    return x",
        "def reward(x, seen=[]):\n    seen.append(x)\n    return x",
        "SUM = torch.zeros(1)\ndef reward(x):\n    return SUM.add_(1) * x",
    ],
)
def test_state_outside_memory_is_refused(code):
    with pytest.raises(Refusal, match="outlives the call"):
        Outline(code)


@pytest.mark.parametrize(
    ("body", "code"),
    [("+x" * 300, "syntax"), ("+x" * 9000, "syntax"), (" " * 500_000, "too-long")],
    ids=["deep", "deeper", "long"],
)
def test_code_past_the_limits_is_refused(body, code):
    with pytest.raises(Refusal) as refusal:
        Outline(extract(f"def reward(x):\n    return x{body}").code)
    assert refusal.value.findings[0].code == code


def test_every_listed_name_exists_in_this_torch():
    for path, names in vocabulary.MODULES.items():
        module = importlib.import_module(path)
        assert [name for name in names if not hasattr(module, name)] == []


@pytest.mark.parametrize(
    "source",
    [
        "x.add_(1)",
        "torch.add(x, 1, out=x)",
        "torch.add(x, 1, **{'out': x})",
        "torch.nn.functional.relu(x, True)",
        "(y := x)",
        "[0 for x[0] in [1]]",
        "open('file')",
        "x.__class__",
        "x +",
        " ",
        "-" * 9000 + "x",
    ],
    ids=lambda source: source[:40],
)
def test_an_expression_only_reads(source):
    with pytest.raises(InputError):
        Expression(source)


CODE = "def reward(x):\n    return x\n"


@pytest.mark.parametrize(
    "text",
    [
        CODE.replace("    ", "\xa0" * 4),
        f"```python\n{CODE.rstrip()}```\nThat's all.",
        f"```python\n{CODE}```\nIts signature:\n```python\ndef reward(x)\n```\n",
        f"Here's one.\nx = the distance to go.\n\n{CODE}\nIt's smooth.",
    ],
    ids=["web-spaces", "fence-on-last-line", "signature-quoted", "prose-like-code"],
)
def test_the_code_is_found_in_untidy_text(text):
    assert extract(text).code == CODE


def test_a_cut_off_revision_does_not_fall_back_to_the_draft():
    text = f"```python\n{CODE}```\nBetter:\n```python\ndef reward(x):\n    y = (x"
    with pytest.raises(Refusal, match="cut off"):
        Outline(extract(text).code)


PIECES = ["def reward(x):", "def f():", "\n", "\r\n", "    ", "```", "```python", "return ", "x"]
PIECES += [
    "torch",
    ".",
    "exp",
    "(",
    ")",
    "[",
    "]",
    "import ",
    "@",
    "=",
    '"""',
    "\0",
    "\f",
    "é",
    "\\",
]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_is_accepted_or_refused_with_a_line(text):
    code = extract(text).code
    try:
        assert isinstance(Outline(code).function, ast.FunctionDef)
    except Refusal as refusal:
        assert all(1 <= each.line <= code.count("\n") + 1 for each in refusal.findings)
