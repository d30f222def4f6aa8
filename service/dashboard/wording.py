"""How the pages word numbers, times and names."""

from datetime import UTC, datetime
from typing import Protocol

from rewardsmith.service.views import FIRST_SUBMITTED_SLOT

MISSING = "\N{EN DASH}"

_BASELINES = {
    "user": "your baseline",
    "reference": "the reference reward",
    "metric": "the metric used as a reward",
    "own": "the class's own reward",
}
_STOP_REASONS = {
    "time_budget": "The search stopped early to stay within its time budget.",
    "model_budget": "The search stopped early: its budget for the model is spent.",
    "out_of_replies": "The search stopped early: the recorded replies ran out.",
    "round_failed": "The search stopped early: no candidate of a round could be trained.",
}


class Placed(Protocol):
    @property
    def origin(self) -> str: ...
    @property
    def iteration(self) -> int: ...
    @property
    def slot(self) -> int: ...


def name(candidate: Placed) -> str:
    """`#2.3` is the third candidate of the second round."""
    if candidate.origin == "baseline":
        return "baseline"
    if candidate.origin == "model":
        return f"#{candidate.iteration}.{candidate.slot + 1}"
    submitted, place = divmod(candidate.slot, FIRST_SUBMITTED_SLOT)
    return f"{'edit' if submitted else 'yours'} {place + 1}"


def number(value: float | None, sign: str = "") -> str:
    """Three decimals, unless that would hide a small value or pad a large one."""
    if value is None:
        return MISSING
    size = abs(value)
    style = ".2g" if 0 < size < 0.0005 else ".3f" if size < 100 else ",.0f"
    return ("\N{MINUS SIGN}" if value < 0 else sign) + format(size, style)


def count(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.0f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def usd(value: float) -> str:
    return f"${value:.4f}" if 0 < value < 0.01 else f"${value:,.2f}"


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


FILTERS = {
    **{function.__name__: function for function in (name, number, count, duration, usd, moment)},
    "baseline_kind": lambda kind: _BASELINES.get(kind, "the baseline"),
    "stop_reason": _STOP_REASONS.get,
}
