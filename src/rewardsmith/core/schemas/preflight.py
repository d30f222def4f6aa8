"""What preflight measures on the live environment, before any token is spent."""

from rewardsmith.core.schemas.base import Record
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.job import Metric, Training


class MeasuredVariable(Record):
    name: str
    shape: list[int]
    """One environment's shape: `[]` for `(N,)`, `[3]` for `(N, 3)`."""
    dtype: str
    """`float`, `bool` or `int`."""
    low: float
    high: float
    """The range seen under zero and random actions."""
    about: str = ""
    unit: str = ""
    frame: str = ""
    labels: list[str] = []


class PreflightRequest(Record):
    env: ResolvedEnv
    metric: Metric | None = None
    training: Training = Training()
    """The job's overrides."""


class Preflight(Record):
    variables: list[MeasuredVariable]
    """With `action`, `time` and `failed`. Each also exists as `prev_<name>`; `dt` is a float."""
    dt: float
    horizon: int
    """Steps in a full episode."""
    action_names: list[str]
    observation_size: int
    failures: dict[str, str]
    """Each way to fail, with its rule."""
    goal: dict[str, str] = {}
    """Expressions for the variables' values when the task is done."""
    metric: Metric | None = None
    zero_score: float | None = None
    random_score: float | None = None
    device: str
    """`cpu` or `cuda`."""
    training: Training
    """The settings in force on this device."""
    lanes: int
    """The most policies that one simulator should train at once."""
    steps_per_second: float
    """Of the environment, without learning."""
    training_seconds: float
    """An estimate for one full training on one simulator."""
    warnings: list[str] = []
    states: str = ""
    """The artifact key of the recorded states."""
    versions: dict[str, str] = {}
