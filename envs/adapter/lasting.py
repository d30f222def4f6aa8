"""The state of an environment class that outlasts its resets, such as a curriculum's level."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

_DEPTH = 4
_NOT_THE_USERS = (
    "genesis",
    "quadrants",
    "torch",
    "tensordict",
    "builtins",
    "enum",
    "logging",
    "rewardsmith",
)


def snapshot(env: Any) -> dict[str, Tensor]:
    """Copies of the numbers, arrays and tensors in the object, its configuration and its parts."""
    return {
        path: torch.as_tensor(np.array(value) if not isinstance(value, Tensor) else value)
        .as_subclass(Tensor)
        .to("cpu", copy=True)
        .contiguous()
        for path, _, _, value in _leaves(vars(env), "", _DEPTH)
    }


def restore(env: Any, saved: dict[str, Tensor]) -> None:
    for path, holder, key, value in list(_leaves(vars(env), "", _DEPTH)):
        if path not in saved:
            continue
        if isinstance(value, int | float):
            if value != saved[path].item():
                holder[key] = saved[path].item()
        elif value.shape == saved[path].shape:
            # In place, because other buffers may be views of this one.
            if isinstance(value, np.ndarray) and value.flags.writeable:
                value[...] = saved[path].numpy()
            elif isinstance(value, Tensor) and 0 not in value.stride():
                value.copy_(saved[path])


def _leaves(holder: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each value with its path, the dict or list that holds it, and its key there."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        path = f"{prefix}/{key}"
        numeric_array = isinstance(value, np.ndarray) and value.dtype.kind in "bif"
        if numeric_array or isinstance(value, int | float | Tensor):
            yield path, holder, key, value
        elif depth and isinstance(value, dict | list):
            yield from _leaves(value, path, depth - 1)
        elif depth and type(value).__module__.partition(".")[0] not in _NOT_THE_USERS:
            yield from _leaves(getattr(value, "__dict__", {}), path, depth - 1)
