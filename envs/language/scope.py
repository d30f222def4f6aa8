"""The names among which checked code runs, and plain words for what goes wrong there."""

import builtins
import math
from typing import Any

import torch

from rewardsmith.envs.language import helpers
from rewardsmith.envs.language.vocabulary import BUILTINS, HELPERS

# Import statements and torch's own lazy imports need `__import__`. Checked code cannot name it.
_BUILTINS = {name: getattr(builtins, name) for name in (*BUILTINS, "__import__")}
_SCOPE = {name: getattr(helpers, name) for name in HELPERS} | {"torch": torch, "math": math}

_AS_NUMBER = (
    "a tensor with one value per environment is used as a single number. Remove .item(), float() "
    "and int(), write torch.exp(x) for math.exp(x), and torch.stack for torch.tensor([a, b])"
)
# What torch says, and the kind and the words for it.
_KNOWN_FAILURES = {
    "Boolean value of Tensor": (
        "branches-on-tensor",
        "a tensor has one value per environment, so it cannot decide an if, and, or, not, "
        "a < x < b, min() or max(). Write torch.where(condition, a, b) or condition.float() * a; "
        "join conditions with & | ~; use torch.minimum, torch.maximum or .clamp",
    ),
    "cannot be converted to Scalar": ("wrong-shape", _AS_NUMBER),
    "only one element tensors": ("wrong-shape", _AS_NUMBER),
    "TimeoutError": (
        "too-slow",
        "this takes too long: remove long loops, and compute all environments at once with tensors",
    ),
    "allocate memory": ("too-much-memory", "this needs too much memory: keep tensors (N, few)"),
    "MemoryError": ("too-much-memory", "this needs too much memory: keep lists and numbers small"),
}


def new_scope() -> dict[str, Any]:
    return {"__builtins__": _BUILTINS, **_SCOPE}


def explain(failure: Exception) -> tuple[str, str]:
    """The kind of a failure in checked code, and a one-line message."""
    said = f"{type(failure).__name__}: {' '.join(str(failure).split())[:300]}"
    for sign, explanation in _KNOWN_FAILURES.items():
        if sign in said:
            return explanation
    about_shapes = any(sign in said.lower() for sign in ("size", "shape", "dimension", "1d tensor"))
    return "wrong-shape" if about_shapes else "raises", said
