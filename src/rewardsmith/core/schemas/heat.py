"""A heat: some policies trained side by side for a while. Each takes one lane of a scene."""

from rewardsmith.core.errors import Fault
from rewardsmith.core.schemas.analysis import EpisodeFacts
from rewardsmith.core.schemas.base import Record
from rewardsmith.core.schemas.job import Metric, Training


class CurvePoint(Record):
    """Averages over a stretch of training, with exploration noise. All are finite."""

    steps: int
    score: float
    progress: float
    reward: float
    """Per step, before scaling."""
    terms: dict[str, float]
    episode_seconds: float
    action_std: float
    failures: dict[str, int] = {}


class Evaluation(Record):
    """The mean action's result on the first episode of each freshly reset environment."""

    score: float
    progress: float
    episodes: int
    raised_to_worst: int = 0
    """Steps on which the metric was below its `worst`."""
    facts: EpisodeFacts | None = None


class LaneOrder(Record):
    code: str | None
    """The reward. None trains on an existing class's own."""
    scale: float = 1.0
    seed: int
    start_seed: int
    """Chooses the evaluation's starts. Equal seeds give equal starts."""
    analyze: bool = False
    """Add the analyzer's facts to the evaluation."""


class HeatRequest(Record):
    """Lane `i` resumes from the blob `checkpoint-<i>`, if there is one.

    A lane that reaches `training.updates` in this heat is evaluated.
    """

    metric: Metric
    training: Training
    updates: int
    lanes: list[LaneOrder]


class LaneResult(Record):
    """Unless the lane failed, its new checkpoint is the blob `checkpoint-<i>`."""

    steps: int
    """In total, earlier heats included."""
    curve: list[CurvePoint] = []
    """This heat's points."""
    score: float = 0.0
    progress: float = 0.0
    """Training averages over the end of this heat. The race compares them."""
    physics_resets: int = 0
    evaluation: Evaluation | None = None
    fault: Fault | None = None
    error: str | None = None


class HeatResult(Record):
    lanes: list[LaneResult]
    steps_per_second: float
