"""Asking the validator about a reward, and its answer."""

from typing import Literal

from rewardsmith.core.schemas.base import Record
from rewardsmith.core.schemas.preflight import Preflight


class Finding(Record):
    level: Literal["error", "warning"]
    code: str
    """The kind, such as `unknown-variable`."""
    line: int | None = None
    message: str
    """The cause, then the fix."""


class CheckRequest(Record):
    text: str
    """A file or a reply, as it came."""
    preflight: Preflight | None = None
    """Without it, only what needs no environment is checked."""


class CheckResult(Record):
    valid: bool
    findings: list[Finding] = []
    """Their lines count in `code`."""
    code: str = ""
    """The reward as it is stored, trained and exported."""
    line_offset: int = 0
    """Add it to a finding's line to get the line in the text as it came."""
    scale: float = 1.0
    """The constant by which training multiplies the reward."""
    fingerprint: str | None = None
    """Equal for rewards that behave alike."""
    terms: list[str] = []
    """The names of the reward's terms."""
    suggestion: str | None = None
    """`code` with the exact replacements that the errors name, if it then passes."""
