"""Everything that a round's prompts may say. What is not here cannot reach the model."""

from rewardsmith.core.schemas.analysis import Analysis
from rewardsmith.core.schemas.base import Record
from rewardsmith.core.schemas.check import Finding
from rewardsmith.core.schemas.environment import Description
from rewardsmith.core.schemas.heat import CurvePoint
from rewardsmith.core.schemas.preflight import Preflight


class Attempt(Record):
    """An earlier candidate, and how it fared."""

    id: str
    label: str
    """How prompts name it, such as `2.5` for round 2, slot 5."""
    iteration: int
    status: str
    code: str
    rationale: str = ""
    steps: int = 0
    score: float | None = None
    progress: float | None = None
    findings: list[Finding] = []
    error: str | None = None
    """What its code did wrong during training."""
    curve: list[CurvePoint] = []
    analysis: Analysis | None = None

    @property
    def standing(self) -> tuple[bool, int, float, float]:
        """Higher is better. Scores are comparable only after equal training."""
        return self.status == "finished", self.steps, self.score or 0.0, self.progress or 0.0

    @property
    def summary(self) -> str:
        return self.analysis.diagnosis if self.analysis else f"It scored {self.score or 0:.3g}."


class Example(Record):
    """A reward that solved another task."""

    task: str
    variables: list[str]
    code: str


class Brief(Record):
    task: str
    about: str = ""
    description: Description | None = None
    """Without its reference reward. None for a user's Python class."""
    preflight: Preflight
    iteration: int = 1
    slots: int = 1
    race: bool = True
    attempts: list[Attempt] = []
    baseline_score: float | None = None
    baseline_code: str | None = None
    """Only when the job opts in."""
    examples: list[Example] = []
    """The most similar first."""
    advice: str = ""
    """What a model made of the best policy's episodes."""

    @property
    def ranked(self) -> list[Attempt]:
        """The attempts that trained, best first."""
        trained = [a for a in self.attempts if a.status in ("finished", "stopped")]
        return sorted(trained, key=lambda attempt: attempt.standing, reverse=True)

    @property
    def incumbent(self) -> Attempt | None:
        return next(iter(self.ranked), None)
