"""What the analyzer found out about a trained policy. All numbers are finite."""

from rewardsmith.core.schemas.base import Record


class TermFacts(Record):
    """One term over the evaluation's steps, before scaling."""

    mean: float
    low: float
    high: float
    share: float
    """Its part of the summed magnitudes of all terms, 0..1."""
    active: float
    """The fraction of steps on which it is not zero."""
    correlation: float | None = None
    """With the metric, or with `progress` if the metric never changed. None if it is constant."""


class EpisodeGroup(Record):
    """Averages over the best or the worst tenth of the episodes, by score."""

    score: float
    seconds: float
    episode_return: float
    terms: dict[str, float]
    """Per step."""


class Moment(Record):
    """One step of a failed episode."""

    seconds: float
    reward: float
    variables: dict[str, list[float]]
    """Flattened. Only the variables with few values are kept."""


class FailedEpisode(Record):
    cause: str
    moments: list[Moment]
    """A few steps of its last half second. The last one is the failing step."""


class EpisodeFacts(Record):
    """Computed from the evaluation's episodes."""

    episodes: int = 0
    failures: dict[str, int] = {}
    """Episodes ended by each cause."""
    seconds: float = 0.0
    """The mean length of an episode."""
    terms: dict[str, TermFacts] = {}
    reward: float = 0.0
    """The mean per step, failing steps aside."""
    failing_reward: float | None = None
    """The mean on the failing steps."""
    return_correlation: float | None = None
    """Between the episodes' returns and their scores."""
    progress_start: float = 0.0
    progress_end: float = 0.0
    """The dense progress signal at the start of an episode and over its last quarter."""
    best: EpisodeGroup | None = None
    worst: EpisodeGroup | None = None
    last_moments: list[FailedEpisode] = []
    """A typical episode for each cause of failure."""
    action_size: float = 0.0
    """The mean magnitude of the actions."""
    jitter: float = 0.0
    """The mean change of an action from one step to the next."""
    saturation: float = 0.0
    """The fraction of actions at their limit."""
    motion: dict[str, float] = {}
    """For each variable that changes, how far it strays from its start, as a root mean square."""
    reversals: float = 0.0
    """Times a second that `progress` turns from rising to falling or back."""
    wasted_motion: float = 0.0
    """The part of the movement of `progress` that is undone again, 0..1."""
    swing_term: str | None = None
    """The term that pays most for that movement."""


class TermTrend(Record):
    """One term over training, per step and before scaling."""

    values: list[float]
    """At up to ten evenly spaced points."""
    share: float
    """Its part of the summed magnitudes of all terms at the end, 0..1."""
    correlation: float | None = None
    """With the score over training, or with `progress` if the score never changed."""


class Symptom(Record):
    code: str
    """The kind, such as `standing-still`."""
    message: str
    """What was seen, then what to change."""


class Analysis(Record):
    diagnosis: str
    """A few sentences for the engineer and the model: the outcome, then each symptom's message."""
    symptoms: list[Symptom] = []
    """The likeliest cause comes first."""
    scores: list[float] = []
    """The training score at the points of each term's `values`."""
    terms: dict[str, TermTrend] = {}
    episodes: EpisodeFacts | None = None
    """Missing for a candidate that the race stopped."""
