"""Metrics, failure rules and the other one-line formulas over an environment's variables."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from rewardsmith.envs.language.allowlist import compile_tree
from rewardsmith.envs.language.outline import expression_error, read_expression
from rewardsmith.envs.language.runtime import on_device
from rewardsmith.envs.language.scope import explain, new_scope
from rewardsmith.envs.language.vocabulary import FACTORIES


class Expression:
    """A checked formula. It cannot change its variables. Its mistakes raise `InputError`."""

    def __init__(self, source: str) -> None:
        tree, self.names = read_expression(source)
        self.source = source
        self._order = sorted(self.names)
        self._makes_tensors = any(
            isinstance(node, ast.Attribute) and node.attr in FACTORIES for node in ast.walk(tree)
        )
        wrapper = ast.parse(f"lambda {', '.join(self._order)}: 0", mode="eval")
        assert isinstance(wrapper.body, ast.Lambda)
        wrapper.body.body = tree.body
        self._function: Callable[..., Any] = eval(compile_tree(wrapper), new_scope())

    def __call__(self, variables: Mapping[str, Any]) -> Tensor:
        """The value. A list becomes the last axis: `[x, 0, 1]` with x (N,) gives (N, 3)."""
        values = [variables[name] for name in self._order]
        try:
            if self._makes_tensors:
                with on_device(_device_of(values)):
                    result = self._function(*values)
            else:
                result = self._function(*values)
            return result if isinstance(result, Tensor) else _as_tensor(result, _device_of(values))
        except Exception as failure:
            raise expression_error(self.source, explain(failure)[1]) from None


def _device_of(values: list[Any]) -> torch.device:
    return next((v.device for v in values if isinstance(v, Tensor)), torch.get_default_device())


def _as_tensor(value: Any, device: torch.device) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, list | tuple):
        # Filling on the device spares the copy from the host, which would wait for a GPU.
        return torch.full((), value if isinstance(value, bool) else float(value), device=device)
    items = torch.broadcast_tensors(*(_as_tensor(item, device) for item in value))
    return torch.stack(items, dim=-_depth(value))


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value)) if isinstance(value, list | tuple) else 0
