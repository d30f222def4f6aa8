"""Watching a reward's tensor operations, to find the line on which something went wrong."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from rewardsmith.envs.language.allowlist import FILENAME

LARGEST = 1e18
"""Learning squares returns, and the square of anything much larger overflows float32."""
MAX_OPERATIONS = 4000
"""In one call. Far more than any formula needs, and far fewer than a loop over environments."""

_COMPARISONS = {"lt", "le", "gt", "ge", "less", "greater", "less_equal", "greater_equal"}
_SATURATING = {"clamp", "clip", "clamp_min", "clamp_max", "relu", "exp", "sigmoid", "tanh", "sign"}
_SATURATING |= {"floor", "ceil", "round", "maximum", "minimum", "max", "min", "heaviside"}


@dataclass
class Operation:
    name: str
    line: int
    end: tuple[int, int]
    """The line and column at which its expression ends."""
    arguments: list[Any]
    output: Any = None
    """None if it raised."""

    @property
    def inputs(self) -> list[Tensor]:
        return list(_tensors(self.arguments))

    @property
    def result(self) -> Tensor | None:
        return next(_tensors(self.output), None)


class Trace(TorchFunctionMode):
    """The operations that reward code runs on a batch of `rows` environments, while entered."""

    def __init__(self, rows: int, calls: int) -> None:
        super().__init__()
        self.rows, self._limit = rows, MAX_OPERATIONS * calls
        self.operations: list[Operation] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        frame = reward_frame(sys._getframe(1))
        if frame is None:
            return func(*args, **kwargs)
        if len(self.operations) >= self._limit:
            raise TimeoutError
        name = getattr(func, "__name__", "").strip("_").removeprefix("linalg_")
        end = _ends(frame.f_code)[frame.f_lasti // 2]
        operation = Operation(name, frame.f_lineno, end, [*args, *kwargs.values()])
        self.operations.append(operation)
        operation.output = func(*args, **kwargs)
        if operation.result is not None and operation.result.shape.count(self.rows) > 1:
            raise ValueError(
                "this makes a tensor of shape (N, N), as when (N,) meets (N, 1). "
                "Reduce the (N, 1) one first with .sum(dim=-1), and drop keepdim=True"
            )
        return operation.output

    def per_row(self, tensor: Tensor | None) -> bool:
        return tensor is not None and tensor.shape[:1] == (self.rows,)

    def origin_of_overflow(self, row: int) -> Operation | None:
        """The operation that first made the NaN or infinity which reaches the result in `row`."""

        def bad(tensor: Tensor) -> bool:
            return not (
                (tensor[row] if self.per_row(tensor) else tensor).float().abs() < LARGEST
            ).all()

        origin = None
        for operation in reversed(self.operations):
            result = operation.result
            if result is None or not bad(result):
                continue
            if origin is None or any(result is each for each in origin.inputs):
                origin = operation
        return origin

    def shut_gates(self) -> Iterator[Operation]:
        """Conditions and clamps that hid all change in their input, but might let some through."""
        for operation in self.operations:
            result = operation.result
            if result is None or not self.per_row(result):
                continue
            is_test = not result.is_floating_point() and "like" not in operation.name
            is_test &= not operation.name.startswith("new_")
            needed = 2 if operation.name == "mul" else 1
            if (is_test or operation.name in {"mul", *_SATURATING}) and not _varies(result):
                varying = [
                    each for each in operation.inputs if self.per_row(each) and _varies(each)
                ]
                if len(varying) >= needed and not _is_foregone(operation):
                    yield operation


def reward_frame(frame: FrameType | None) -> FrameType | None:
    """The innermost frame of reward code, from this one outwards."""
    while frame and frame.f_code.co_filename != FILENAME:
        frame = frame.f_back
    return frame


def _varies(tensor: Tensor) -> bool:
    return bool(((tensor != tensor[0]) & (tensor == tensor)).any())


def _is_foregone(operation: Operation) -> bool:
    """Whether it compares a magnitude with a number that no magnitude can fall below."""
    match operation.arguments:
        case [Tensor() as value, int() | float() as bound] if operation.name in _COMPARISONS:
            return bound <= 0 and not (value < 0).any()
    return False


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


@lru_cache(maxsize=64)
def _ends(code: CodeType) -> list[tuple[int, int]]:
    """Where the expression of each instruction ends."""
    return [(line or 0, column or 0) for _, line, _, column in code.co_positions()]
