"""Small statistics that training curves, episodes and probe states share."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from rewardsmith.core.schemas.preflight import Preflight


def correlation(first: ArrayLike, second: ArrayLike) -> float | None:
    """Pearson's, or None where either side does not vary by more than float32 rounds."""
    series = np.array([first, second], dtype=np.float64)
    if series.shape[1] < 3 or (np.ptp(series, axis=1) <= 1e-6 * abs(series).max(axis=1)).any():
        return None
    return float(np.asarray(np.corrcoef(series))[0, 1])


def shares(magnitudes: Mapping[str, float]) -> dict[str, float]:
    total = sum(magnitudes.values())
    return {name: size / total if total else 0.0 for name, size in magnitudes.items()}


def worth_of_going_on(per_step: float, preflight: Preflight) -> float:
    """The discounted pay for the second half of an episode, which a failure would forfeit."""
    gamma = preflight.training.gamma
    return per_step * (1 - gamma ** (preflight.horizon // 2)) / (1 - gamma)
