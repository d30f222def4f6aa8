"""The task's score, computed one way for training curves and for evaluation."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.schemas.job import Metric
from rewardsmith.envs.language.expression import Expression


class Tally(NamedTuple):
    """Each step's share, (..., T, E). Over any stretch, the score is sum(points) / sum(weight)."""

    points: Tensor
    weight: Tensor
    progress_points: Tensor
    progress_weight: Tensor


class Scorer:
    """Scores consecutive stretches of the same environments' episodes."""

    def __init__(self, metric: Metric, dt: float, horizon: int) -> None:
        self._metric, self._dt, self._horizon = metric, dt, horizon
        self._value = Expression(metric.expr)
        self._progress = Expression(metric.progress) if metric.progress else None
        progress_names = self._progress.names if self._progress else frozenset()
        self.inputs = {"time", *self._value.names, *progress_names} - {"dt"}
        self._held: Tensor | None = None

    def measure(self, variables: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The metric and its progress at each step, shaped like `time`. NaN counts as `worst`."""
        shape = variables["time"].shape
        rows = {name: variables[name].flatten(0, len(shape) - 1) for name in self.inputs}

        def run(expression: Expression, field: str) -> Tensor:
            try:
                values = expression({**rows, "dt": self._dt})
            except RewardsmithError as error:
                raise InputError(f"the {field} cannot be evaluated: {error}") from None
            if values.shape not in ((shape.numel(),), (shape.numel(), 1)):
                raise InputError(f"the {field} must give one value per environment, shape (N,)")
            return values.float().view(shape)

        value = run(self._value, "metric")
        return value, run(self._progress, "metric's progress") if self._progress else value

    def tally(
        self, value: Tensor, progress: Tensor, time: Tensor, lost: Tensor, ended: Tensor
    ) -> Tally:
        """All are (..., T, E). `lost` marks the episodes' ends that forfeit the remaining steps."""
        worst = self._metric.worst
        value = value.nan_to_num(worst, worst, worst).clamp(min=worst)
        progress = progress.nan_to_num(0, 0, 0)
        forfeited = (self._horizon - time / self._dt).round().clamp(min=0) * lost
        steps = 1 + forfeited
        # Progress has no stated floor, but failing must not improve it.
        progress_points = progress + forfeited * progress.clamp(max=min(worst, 0))
        if self._metric.over == "mean":
            return Tally(value + forfeited * worst, steps, progress_points, steps)
        if self._metric.over == "final":
            outcome = value.masked_fill(lost, worst)
        else:
            outcome = self._ever_held(value > max(worst, 0), ended).float()
        return Tally(outcome * ended, ended.float(), progress_points, steps)

    def _ever_held(self, holds: Tensor, ended: Tensor) -> Tensor:
        steps = []
        for now, last in zip(holds.unbind(-2), ended.unbind(-2), strict=True):
            steps.append(now if self._held is None else now | self._held)
            self._held = steps[-1] & ~last
        return torch.stack(steps, dim=-2)
