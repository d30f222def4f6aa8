"""Running a claimed heat, and storing what became of each of its trials."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from rewardsmith.core.errors import Fault, RewardError, RewardsmithError
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.heat import HeatRequest, HeatResult, LaneOrder, LaneResult
from rewardsmith.core.schemas.job import Metric
from rewardsmith.core.store import leases
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Job, Trial
from rewardsmith.workers.child.process import ChildLost, Stopped, one_line
from rewardsmith.workers.child.watchdog import Limits
from rewardsmith.workers.child.wire import Blobs
from rewardsmith.workers.search.race import advance, mirror
from rewardsmith.workers.simulator.host import REWARD_LIMITS, Host
from rewardsmith.workers.simulator.lineup import Heat, Pace

log = logging.getLogger(__name__)

# A trial fails once it has lost this many children in a row.
MAX_LOSSES, MAX_OUTSIDE_KILLS = 3, 5
ROWS_WITHIN_LIMITS = 200_000  # a reward that is called on more rows gets more time and memory


def run_heat(store: Store, host: Host, heat: Heat, pace: Pace) -> None:
    with leases.heartbeat(store, *heat.trials) as taken_away:
        try:
            result, checkpoints = host.call(
                ResolvedEnv.model_validate(heat.job.env),
                "train",
                _request(heat).model_dump(mode="json"),
                _read_checkpoints(store, heat),
                job_id=heat.job.id,
                should_stop=taken_away.is_set,
                reward_limits=_reward_limits(heat),
            )
            outcome = _checked(result, heat)
        except RewardsmithError as error:
            log.info("a heat of %d ended early: %s", len(heat.trials), error)
            _recover(store, heat, pace, error)
            return
        pace.steps_per_second = outcome.steps_per_second
        _store_results(store, heat, outcome.lanes, checkpoints)
    if host.device == "cuda" and any(lane.fault for lane in outcome.lanes):
        host.close()  # an index out of range spoils a CUDA context for good


def _request(heat: Heat) -> HeatRequest:
    lanes = [
        LaneOrder(
            code=candidate.code or None,
            scale=candidate.scale,
            seed=trial.seed,
            start_seed=trial.seed,  # every search trial has the job's seed
            analyze=trial.purpose == "search",
        )
        for trial, candidate in zip(heat.trials, heat.candidates, strict=True)
    ]
    metric, training = Metric.model_validate(heat.job.metric), heat.preflight.training
    return HeatRequest(metric=metric, training=training, updates=heat.updates, lanes=lanes)


def _reward_limits(heat: Heat) -> Limits:
    allowance = max(1.0, heat.preflight.training.steps_per_update / ROWS_WITHIN_LIMITS)
    return Limits(*(allowance * limit for limit in REWARD_LIMITS))


class _CheckpointMissing(RewardsmithError):
    def __init__(self, lane: int) -> None:
        super().__init__("its checkpoint is missing from the artifact store")
        self.lane = lane


def _read_checkpoints(store: Store, heat: Heat) -> Blobs:
    checkpoints = {}
    for lane, trial in enumerate(heat.trials):
        try:
            if trial.checkpoint:
                checkpoints[f"checkpoint-{lane}"] = store.artifacts.read(trial.checkpoint)
        except FileNotFoundError:
            raise _CheckpointMissing(lane) from None
    return checkpoints


def _checked(result: object, heat: Heat) -> HeatResult:
    try:
        outcome = HeatResult.model_validate(result)
    except ValueError as error:
        raise RewardsmithError(f"the simulator's result is malformed: {one_line(error)}") from None
    if len(outcome.lanes) != len(heat.trials):
        raise RewardsmithError("the simulator's result has the wrong number of lanes")
    return outcome


def _objection(heat: Heat, trial: Trial, lane: LaneResult, checkpoint: bytes | None) -> str | None:
    """What is wrong with a lane's result, although the child reported no fault."""
    training = heat.preflight.training
    try:
        json.dumps(lane.model_dump(), allow_nan=False)
    except ValueError:
        return "training gave values that are not finite"
    if checkpoint is None:
        return "the simulator returned no checkpoint"
    expected = trial.steps + heat.updates * training.steps_per_update
    if lane.evaluation is None and (lane.steps != expected or expected >= training.steps):
        return f"the simulator stopped at step {lane.steps} with no evaluation"
    return None


def _store_results(store: Store, heat: Heat, lanes: list[LaneResult], checkpoints: Blobs) -> None:
    written = {}
    for index, (trial, lane) in enumerate(zip(heat.trials, lanes, strict=True)):
        checkpoint = checkpoints.get(f"checkpoint-{index}")
        if not lane.fault and (objection := _objection(heat, trial, lane, checkpoint)):
            lane.fault, lane.error = "infrastructure", objection
        if checkpoint is not None and not lane.fault:
            # A key of the attempt's own, so that a worker that lost its lease overwrites nothing.
            written[index] = f"jobs/{trial.job_id}/checkpoints/{trial.id}-{trial.attempt}"
            store.artifacts.write(written[index], checkpoint)

    unused = dict(written)
    with _settling(store, heat) as (session, rows):
        for index, row in rows.items():
            lane = lanes[index]
            if lane.fault:
                _fail(row, lane.fault, one_line(lane.error or "training failed"))
                continue
            superseded, row.checkpoint = row.checkpoint, unused.pop(index)
            if superseded:
                unused[index] = superseded
            _record(session, heat, row, lane)
    for key in unused.values():
        store.artifacts.delete(key)


def _record(session: Session, heat: Heat, row: Trial, lane: LaneResult) -> None:
    session.get_one(Job, row.job_id).env_steps += lane.steps - row.steps
    row.steps = lane.steps
    row.curve = [*row.curve, *(point.model_dump(mode="json") for point in lane.curve)]
    row.physics_resets += lane.physics_resets
    if lane.evaluation:
        row.evaluation = lane.evaluation.model_dump(mode="json")
        leases.release(row, "finished")
    elif row.purpose == "search" and row.steps in heat.rungs:
        row.rungs = [*row.rungs, lane.model_dump(include={"steps", "score", "progress"})]
        leases.release(row, "paused")
    else:
        leases.release(row, "queued")
    if row.purpose == "search":
        candidate, latest = session.get_one(Candidate, row.candidate_id), lane.evaluation or lane
        candidate.score, candidate.progress = latest.score, latest.progress


def _recover(store: Store, heat: Heat, pace: Pace, error: RewardsmithError) -> None:
    """Fail the trials that are to blame. The others go back to their checkpoints."""
    lanes = len(heat.trials)
    cause = error.cause if isinstance(error, ChildLost) else None
    culprit = error.lane if isinstance(error, _CheckpointMissing) else None
    if isinstance(error, ChildLost) and cause in ("stall", "surge", "crash"):
        lane = error.last_note.get("lane")
        if isinstance(lane, int) and 0 <= lane < lanes:
            culprit, error = lane, RewardError(f"the reward {error.what}")
    too_wide = cause == "memory" and lanes > 1
    if too_wide:
        pace.most_lanes = lanes // 2
    # A reward's error that names no lane is pinned down by retrying, in the end one by one.
    retry = cause is not None or (error.fault == "reward" and lanes > 1)

    with _settling(store, heat) as (_, rows):
        for lane, row in rows.items():
            if isinstance(error, Stopped) or too_wide or culprit not in (None, lane):
                _requeue(row, row.losses)
            elif culprit is None and retry and row.losses + 1 < _patience(cause):
                _requeue(row, row.losses + 1)
            elif cause == "memory":
                _fail(row, error.fault, f"{error} with one policy; lower training.envs")
            else:
                _fail(row, error.fault, str(error))


def _patience(cause: str | None) -> int:
    return MAX_OUTSIDE_KILLS if cause == "kill" else MAX_LOSSES


def _requeue(row: Trial, losses: int) -> None:
    leases.release(row, "queued")
    row.losses = losses


def _fail(row: Trial, fault: Fault, message: str) -> None:
    row.fault, row.error = fault, message
    leases.release(row, "failed")


@contextmanager
def _settling(store: Store, heat: Heat) -> Iterator[tuple[Session, dict[int, Trial]]]:
    """The heat's trials that are still held, by lane. Candidates and the race then follow suit."""
    with store.write() as session:
        rows = {}
        for lane, trial in enumerate(heat.trials):
            try:
                rows[lane] = leases.guard(session, trial)
            except leases.LeaseLost:
                continue
        yield session, rows
        for row in rows.values():
            mirror(session, row, heat.preflight)
        if any(row.purpose == "search" and row.status != "queued" for row in rows.values()):
            advance(session, heat.job.id)
