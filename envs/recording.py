"""Whole episodes, as the validator, the analyzer and the replay read them."""

from dataclasses import dataclass, fields
from typing import Self

import safetensors.torch
import torch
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
    mean_progress: Tensor
    """(N,) each: the episode's score, and its progress over the full horizon."""
    cause: Tensor
    """(N,) long: the position of the failure rule that ended the episode, or -1."""

    def episodes(self, which: slice) -> Self:
        """Some of the N episodes."""
        variables = {name: value[:, which] for name, value in self.variables.items()}
        rest = {field.name: getattr(self, field.name)[..., which] for field in fields(self)[1:]}
        return type(self)(variables, **rest)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The episodes of several recordings of the same variables."""
        variables = {n: torch.cat([p.variables[n] for p in parts], 1) for n in parts[0].variables}
        rest = {f.name: torch.cat([getattr(p, f.name) for p in parts], -1) for f in fields(cls)[1:]}
        return cls(variables, **rest)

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
