"""Training statistics, kept on the device until the heat ends."""

import math

import torch
from torch import Tensor

from rewardsmith.core.schemas.heat import CurvePoint
from rewardsmith.core.schemas.job import Training
from rewardsmith.envs.protocol import Environment
from rewardsmith.workers.training.lanes import Lanes
from rewardsmith.workers.training.rollout import Rollout
from rewardsmith.workers.training.scoring import Scorer

_POINTS_PER_TRAINING = 48


class Curves:
    """Every update's sums, from which each lane's curve and closing score are averaged."""

    def __init__(self, env: Environment, scorer: Scorer, training: Training, lanes: int) -> None:
        self._env, self._scorer, self._training = env, scorer, training
        self._updates_per_episode = math.ceil(env.horizon / training.rollout)
        self._rows: list[dict[str, Tensor]] = []
        self._terms: list[list[dict[str, Tensor]]] = [[] for _ in range(lanes)]

    def add_terms(self, lane: int, terms: dict[str, Tensor]) -> None:
        self._terms[lane].append({name: term.mean() for name, term in terms.items()})

    def add(self, lanes: Lanes, rollout: Rollout, reward: Tensor) -> None:
        """`reward` is (L, T, E), before scaling."""
        ended = rollout.failed | rollout.timed_out
        value, progress = self._scorer.measure(rollout.variables)
        time = rollout.variables["time"]
        shares = self._scorer.tally(value, progress, time, rollout.failed, ended)._asdict()
        shares |= {"reward": reward, "broken": rollout.broken, "failed": rollout.failed}
        for position in range(len(self._env.failures)):
            shares[f"cause-{position}"] = rollout.failed & (rollout.cause == position)
        row = {name: share.sum(dim=(1, 2), dtype=torch.float64) for name, share in shares.items()}
        self._rows.append(row | {"action_std": lanes.log_std.exp().mean(dim=(1, 2))})

    def terms_beyond(self, lane: int, limit: float) -> list[str]:
        """The terms whose mean in some update was NaN, or at least this large."""
        means = [pair for update in self._terms[lane] for pair in update.items()]
        return list(dict.fromkeys(name for name, mean in means if not mean.abs() < limit))

    def physics_resets(self, lane: int) -> int:
        return int(self._sums(lane, slice(None))["broken"])

    def points(self, lane: int, updates_before: int) -> list[CurvePoint]:
        # A heat starts every episode at once, so its first steps would show as a dip in the curve.
        first = min(self._updates_per_episode, len(self._rows) // 2)
        count = len(self._rows) - first
        pieces = min(count, math.ceil(count * _POINTS_PER_TRAINING / self._training.updates))
        edges = [first + count * piece // pieces for piece in range(pieces + 1)]
        return [self._point(lane, edges[i], edges[i + 1], updates_before) for i in range(pieces)]

    def closing(self, lane: int) -> CurvePoint:
        """The end of the heat: a quarter of it, or enough for each staggered episode to end."""
        count = len(self._rows)
        span = max(1, count // 4, min(self._updates_per_episode, count // 2))
        return self._point(lane, count - span, count, 0)

    def _sums(self, lane: int, span: slice) -> dict[str, float]:
        rows = self._rows[span]
        return {
            name: float(torch.stack([row[name][lane] for row in rows]).sum()) for name in rows[0]
        }

    def _point(self, lane: int, start: int, stop: int, updates_before: int) -> CurvePoint:
        sums, count = self._sums(lane, slice(start, stop)), stop - start
        steps = count * self._training.steps_per_update
        terms: dict[str, float] = {}
        for means in self._terms[lane][start:stop]:
            for name, mean in means.items():
                terms[name] = terms.get(name, 0.0) + float(mean.nan_to_num(0, 0, 0)) / count
        causes = {name: int(sums[f"cause-{i}"]) for i, name in enumerate(self._env.failures)}
        return CurvePoint(
            steps=(updates_before + stop) * self._training.steps_per_update,
            score=sums["points"] / max(sums["weight"], 1),
            progress=sums["progress_points"] / sums["progress_weight"],
            reward=sums["reward"] / steps,
            terms=terms,
            # The share of steps that were not lost to a failure.
            episode_seconds=self._env.horizon * self._env.dt * steps / sums["progress_weight"],
            action_std=sums["action_std"] / count,
            failures={name: times for name, times in causes.items() if times},
        )
