"""Episodes recorded for the browser to play. The numbers travel in one safetensors file."""

from typing import Literal

from rewardsmith.core.schemas.base import Record
from rewardsmith.core.schemas.job import Metric

REPLAY_TENSORS = "replay.safetensors"


class ReplayRequest(Record):
    """The policy comes as the blob `checkpoint`."""

    metric: Metric
    code: str
    """The reward. Empty for an existing class's own."""
    seed: int


class Part(Record):
    """A visual mesh, fixed to a link."""

    link: int
    mesh: int
    """Names the tensors `mesh.<i>.vertices`, `.faces` and `.colors`."""
    pos: list[float]
    quat: list[float]
    """In the link's frame, as `w, x, y, z`."""


class DrawnMarker(Record):
    name: str
    shape: Literal["sphere", "disc"]
    radius: float
    color: list[float]


class Episode(Record):
    """Its tensors start with `<name>.`, and have one row per step.

    They are `poses` (T, links, 7), `metric` (T,), `reward` (T,), `terms` (T, terms) and
    `marker.<i>` (T, count, 3).
    """

    name: Literal["typical", "worst"]
    steps: int
    score: float
    failure: str | None


class Replay(Record):
    dt: float
    sampled: int
    """The episodes from which the typical one, the median, and the worst were picked."""
    floor: float | None
    """The height of the ground plane, if there is one."""
    parts: list[Part]
    markers: list[DrawnMarker]
    terms: list[str]
    episodes: list[Episode]
