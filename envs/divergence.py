"""Telling which environments of a batch have blown up."""

from typing import Any

from torch import Tensor

# Past this joint speed the simulation has diverged, even if it is still finite.
_DIVERGED_SPEED = 1e4


def diverged(solver: Any) -> Tensor:
    """(N,) bool, from Genesis's rigid solver after a step."""
    sane = solver.get_dofs_velocity().abs().amax(dim=1) < _DIVERGED_SPEED
    broken: Tensor = solver.get_error_envs_mask() | ~sane
    return broken
