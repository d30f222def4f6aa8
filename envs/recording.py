"""Whole episodes, as the validator, the analyzer and the replay read them."""

from dataclasses import dataclass, fields
from typing import Self

import safetensors.torch
from torch import Tensor


@dataclass
class Recording:
    """The first episode of each of N environments, padded to T steps.

    Padding is finite, but it is not part of the episode: mask with `alive`.
    """

    variables: dict[str, Tensor]
    """(T, N, ...) each, with `action`, `time`, `failed` and the `prev_*` that were asked for."""
    alive: Tensor
    """(T, N) bool: the step belongs to the episode. The failing step does."""
    metric: Tensor
    """(T, N). Zero where there is no metric."""
    progress: Tensor
    """(T, N). The metric itself where there is no `progress`."""
    scores: Tensor
    """(N,): each episode's score."""
    cause: Tensor
    """(N,) long: the position of the failure rule that ended the episode, or -1."""

    def to_bytes(self) -> bytes:
        tensors = {f"variables.{name}": value for name, value in self.variables.items()}
        tensors |= {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return safetensors.torch.save({k: v.cpu().contiguous().clone() for k, v in tensors.items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        tensors = safetensors.torch.load(content)
        names = [name for name in tensors if name.startswith("variables.")]
        variables = {name.removeprefix("variables."): tensors.pop(name) for name in names}
        return cls(variables, **tensors)
