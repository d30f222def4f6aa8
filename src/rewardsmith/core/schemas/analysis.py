"""What the analyzer found out about a trained policy."""

from rewardsmith.core.schemas.base import Record


class EpisodeFacts(Record):
    """Computed from the evaluation's episodes."""

    failures: dict[str, int] = {}
    """Episodes ended by each cause."""


class Symptom(Record):
    code: str
    """The kind, such as `standing-still`."""
    message: str


class Analysis(Record):
    diagnosis: str
    """A few sentences for the engineer and the model."""
    symptoms: list[Symptom] = []
    episodes: EpisodeFacts | None = None
    """Missing for a candidate that the race stopped."""
