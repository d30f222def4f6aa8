"""Whole episodes from fresh starts, recorded and scored."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor

from rewardsmith.core.schemas.job import Metric
from rewardsmith.envs.protocol import Environment, Step
from rewardsmith.envs.recording import Recording
from rewardsmith.workers.child.notes import note
from rewardsmith.workers.training.scoring import Scorer

_NO_METRIC = Metric(expr="0 * time")
_STEPS_PER_NOTE = 25


def record_episodes(
    env: Environment,
    act: Callable[[Tensor], Tensor],
    metric: Metric | None,
    seeds: list[int],
    wanted: Collection[str],
    on_step: Callable[[Step], None] | None = None,
    per_lane: int | None = None,
    watched: Collection[str] = (),
) -> Recording:
    """The first episode of each environment, or of the first `per_lane` in each seed's lane.

    `on_step` also gets the `watched` variables, which are not recorded.
    """
    scorer = Scorer(metric or _NO_METRIC, env.dt, env.horizon)
    names = {"action", "failed", *wanted, *scorer.inputs}
    observation = env.reset(seeds, {*names, *watched})

    def kept(rows: Tensor) -> Tensor:
        return rows.reshape(len(seeds), -1, *rows.shape[1:])[:, :per_lane].flatten(0, 1).clone()

    columns: dict[str, list[Tensor]] = {name: [] for name in names}
    ends = []
    for count in range(env.horizon):
        step = env.step(act(observation))
        observation = step.observation
        for name, column in columns.items():
            column.append(kept(step.variables[name]))
        ends.append([kept(flag) for flag in (step.failed, step.timed_out, step.broken, step.cause)])
        if on_step:
            on_step(step)
        if count % _STEPS_PER_NOTE == 0:
            note()

    variables = {name: torch.stack(columns.pop(name)) for name in names}
    failed, timed_out, broken, cause = map(torch.stack, zip(*ends, strict=True))
    ended = failed | timed_out
    ended[-1] = True
    alive = ended.cumsum(dim=0) - ended.long() == 0
    value, progress = scorer.measure(variables)
    # A diverged step reports the state after its reset, so its clock is counted here.
    time = torch.arange(1, env.horizon + 1, device=env.device)[:, None] * env.dt
    tally = scorer.tally(value, progress, time, failed | broken, ended)
    points, weight, progress_points, progress_weight = ((t * alive).sum(dim=0) for t in tally)
    return Recording(
        variables=variables,
        alive=alive,
        metric=value,
        progress=progress,
        scores=points / weight,
        mean_progress=progress_points / progress_weight,
        cause=torch.where(failed & alive, cause, -1).amax(dim=0),
    )
