"""Errors whose message is meant for the user, and who is to blame for each."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

Fault = Literal["input", "reward", "physics", "infrastructure", "provider"]


class RewardsmithError(Exception):
    """A failure with a one-line cause. It is shown without a traceback."""

    fault: Fault = "infrastructure"


class InputError(RewardsmithError):
    """A job, environment, robot or setting that the user has to correct."""

    fault = "input"


class RewardError(RewardsmithError):
    """Reward code misbehaved. This is the only fault that a model is told about."""

    fault = "reward"


class PhysicsError(RewardsmithError):
    """The simulation diverged."""

    fault = "physics"


class ProviderError(RewardsmithError):
    """The language model could not be used."""

    fault = "provider"


ERRORS: dict[Fault, type[RewardsmithError]] = {
    kind.fault: kind
    for kind in (RewardsmithError, InputError, RewardError, PhysicsError, ProviderError)
}


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most resembles, ignoring letter case."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.0)
    return by_lower_case[matches[0]] if matches else None


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    match = nearest(name, known)
    return f"unknown {kind} {name!r}" + (f"; the nearest is {match!r}" if match else "")
