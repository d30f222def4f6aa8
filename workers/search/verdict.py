"""Whether the winner's confirmed scores differ from the baseline's."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

SMALLEST_GAP = 0.02
"""Of the larger mean. A smaller difference is not worth reporting, however certain."""


def welch_interval(scores: Sequence[float], others: Sequence[float]) -> tuple[float, float]:
    """Welch's 95% interval for the first mean less the second. Each needs two scores."""
    from scipy.special import stdtrit

    gap = fmean(scores) - fmean(others)
    spreads = [(variance(sample) / len(sample), len(sample)) for sample in (scores, others)]
    total = sum(spread for spread, _ in spreads)
    if total == 0:
        return gap, gap
    freedom = 1 / sum((spread / total) ** 2 / (count - 1) for spread, count in spreads)
    margin = float(stdtrit(freedom, 0.975)) * math.sqrt(total)
    return gap - margin, gap + margin


def clearly_above(score: float, other: float) -> bool:
    return score - other > SMALLEST_GAP * max(abs(score), abs(other))


def verdict(winner: Sequence[float], baseline: Sequence[float]) -> str | None:
    """`better`, `worse` or `no clear difference`; None with fewer than two scores a side."""
    if min(len(winner), len(baseline)) < 2:
        return None
    low, high = welch_interval(winner, baseline)
    if low > 0 and clearly_above(fmean(winner), fmean(baseline)):
        return "better"
    if high < 0 and clearly_above(fmean(baseline), fmean(winner)):
        return "worse"
    return "no clear difference"
