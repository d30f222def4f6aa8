"""Any failure as one line and an exit status."""

import os
import sys
import traceback

from pydantic import ValidationError

from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.logs import redact
from rewardsmith.core.settings import Settings

PREFIX = "error: "


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"REWARDSMITH_{str(first['loc'][0]).upper()}: {first['msg']}") from None


def exit_status(fault: str | None) -> int:
    return 2 if fault == "input" else 1


def cause(error: Exception) -> str:
    if isinstance(error, RewardsmithError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return ": ".join(filter(None, [error.filename and str(error.filename), error.strerror]))
    # SQLAlchemy wraps the driver's error in several lines of its own.
    reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
    return f"{type(error).__name__}: {reason}"


def report(error: Exception) -> int:
    """Print the cause, and give the exit status."""
    from rewardsmith.cli.terminal import say

    if os.environ.get("REWARDSMITH_LOG_LEVEL") == "debug":
        print(_masked("".join(traceback.format_exception(error))), end="", file=sys.stderr)
    say(PREFIX + _masked(cause(error)))
    return exit_status(getattr(error, "fault", None))


def _masked(text: str) -> str:
    try:
        return redact(text, Settings())
    except ValidationError:  # then nothing has read a secret
        return text
