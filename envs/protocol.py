"""What training needs from an environment, described or adapted."""

from collections.abc import Collection
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from rewardsmith.core.schemas.environment import Annotation


class Step(NamedTuple):
    """The outcome of one action in N environments. Later steps never change these tensors."""

    observation: Tensor
    """(N, O). Where an episode ended, it belongs to the next one."""
    variables: dict[str, Tensor]
    """The wanted variables, (N, ...), as they were before any reset."""
    failed: Tensor
    """(N,) bool: a failure rule ended the episode."""
    timed_out: Tensor
    """(N,) bool: the episode ended without a failure."""
    broken: Tensor
    """(N,) bool: the physics diverged. These time out too, and their variables are finite."""
    cause: Tensor
    """(N,) long: where `failed`, the position of the rule in `Environment.failures`."""
    own_reward: Tensor | None = None
    """(N,): what an existing class's own `step()` paid."""


class Environment(Protocol):
    num_envs: int
    dt: float
    horizon: int
    """Steps in a full episode."""
    device: torch.device
    action_names: list[str]
    failures: dict[str, str]
    """Each way to fail, with its rule."""
    annotations: dict[str, Annotation]
    """The variables that rewards may use, with `action`, `time` and `failed`; no `prev_*`."""
    scene: Any
    """The built Genesis scene."""

    def reset(self, seeds: list[int], wanted: Collection[str], stagger: bool = False) -> Tensor:
        """Start every episode afresh and return the observation, (N, O).

        The environments are split evenly into one lane per seed, and lanes with equal seeds
        start alike. Steps report the `wanted` variables, which may be `prev_*` but not `dt`.
        `stagger` cuts the first episodes short at random, so that they do not all end together.
        """

    def step(self, action: Tensor) -> Step:
        """Apply the policy's raw action, (N, A), and restart the episodes that end."""

    def save_state(self) -> dict[str, Tensor]:
        """What one policy's training has built up that no reset clears, such as a curriculum."""

    def load_state(self, state: dict[str, Tensor]) -> None:
        """Go on from a saved state or, given an empty one, as newly built. Reset afterwards."""
