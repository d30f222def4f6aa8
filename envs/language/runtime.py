"""How a reward function is called and its result read, in training and in the export alike.

The export copies these definitions, so they need only `torch`, `contextlib` and `Memory`.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from rewardsmith.envs.language.helpers import Memory


class ShapeError(ValueError):
    """A term does not hold one value per environment."""

    def __init__(self, term: str, shape: Sequence[int], rows: int) -> None:
        self.term, self.shape = term, tuple(shape)
        super().__init__(f"term {term!r} has shape {self.shape}, not ({rows},)")


def on_device(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """Make new tensors on `device`. Entering a device slows every operation, so avoid it."""
    return contextlib.nullcontext() if device == torch.get_default_device() else device


def call_reward(
    define: Callable[[torch.device], Callable[..., Any]],
    parameters: Sequence[str],
    variables: Mapping[str, Any],
    dt: float | None,
    memory: Memory | None,
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """The total and the terms, each (N,) float32, computed on copies of the variables."""
    given = {"dt": dt, "memory": memory}
    arguments = {name: given[name] if name in given else variables.get(name) for name in parameters}
    if missing := [name for name, value in arguments.items() if value is None]:
        raise KeyError(f"the reward needs {', '.join(missing)}")
    copies = {name: variables[name].clone() for name in parameters if name not in given}
    sample = next(v for v in (copies or variables).values() if isinstance(v, torch.Tensor))
    with torch.no_grad(), on_device(sample.device):
        return _read_result(define(sample.device)(**arguments | copies), len(sample))


def _read_result(result: Any, rows: int) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    if isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict):
        total, shown = _read_term("total", result[0], rows), {}
        # These terms do not train, so one that cannot be charted is left out.
        for name, value in result[1].items():
            with contextlib.suppress(ShapeError, TypeError):
                shown[str(name)] = _read_term(name, value, rows).nan_to_num(0.0, 0.0, 0.0)
        return total, shown or {"total": total}
    named = result if isinstance(result, dict) and result else {"total": result}
    terms = {str(name): _read_term(name, value, rows) for name, value in named.items()}
    return torch.stack(list(terms.values())).sum(dim=0), terms


def _read_term(name: str, value: Any, rows: int) -> torch.Tensor:
    if not isinstance(value, torch.Tensor | int | float):
        raise TypeError(
            f"{name!r} is {type(value).__name__}, not a tensor: "
            'end with return {"name": tensor of shape (N,), ...}'
        )
    term = torch.as_tensor(value).float()
    if term.shape not in ((), (1,), (rows,)):
        raise ShapeError(name, term.shape, rows)
    return term.expand(rows)
