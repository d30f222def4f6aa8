"""Applying the race's rules to a job's trials. All that they need is in the database."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from rewardsmith.core.schemas.heat import CurvePoint, Evaluation
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store.candidates import announce
from rewardsmith.core.store.events import lock_job
from rewardsmith.core.store.tables import ENDED, Candidate, Job, Trial
from rewardsmith.workers.analyzer.diagnosis import analyze
from rewardsmith.workers.search.halving import Entrant, Mark, Rung, decide, rungs_of


def job_rungs(job: Job) -> list[Rung]:
    """Where this job's search trials pause. There are none if each is to be trained in full."""
    spec = JobSpec.model_validate(job.spec)
    if not spec.race or spec.iterations == 0:
        return []
    return rungs_of(Preflight.model_validate(job.preflight).training)


def still_to_enter(session: Session, job: Job) -> int:
    """How many more of the model's candidates may enter the current round."""
    if not job.designing:
        return 0
    this_round = {"job_id": job.id, "origin": "model", "iteration": job.iteration}
    entered = session.scalar(select(func.count(Candidate.id)).filter_by(**this_round)) or 0
    return max(0, JobSpec.model_validate(job.spec).candidates - entered)


def advance(session: Session, job_id: str) -> int:
    """Send on or stop each paused trial whose fate is certain. Returns how many go on.

    Afterwards, if any do, call `wake(settings, "simulate")`.
    """
    session.flush()
    job = lock_job(session, job_id)
    if job is None or job.status in ENDED or job.preflight is None:
        return 0
    rows = session.execute(
        select(
            Trial.id, Candidate.iteration, Trial.status, Trial.steps, Trial.rungs, Trial.halted_as
        )
        .join(Candidate, Candidate.id == Trial.candidate_id)
        .where(Trial.job_id == job_id, Trial.purpose == "search")
        .order_by(Candidate.iteration, Candidate.origin, Candidate.slot)
    ).all()
    if any(row.halted_as for row in rows):  # a budget has ended the search
        return 0
    entrants = [
        Entrant(id, round, status, steps, {r["steps"]: Mark(r["score"], r["progress"]) for r in at})
        for id, round, status, steps, at, _ in rows
    ]
    moves = decide(entrants, job_rungs(job), {job.iteration: still_to_enter(session, job)})
    preflight = Preflight.model_validate(job.preflight)
    for trial_id, status in moves.items():
        trial = session.get_one(Trial, trial_id, populate_existing=True)
        trial.status = status
        mirror(session, trial, preflight)
    return list(moves.values()).count("queued")


def mirror(session: Session, trial: Trial, preflight: Preflight) -> None:
    """Bring a candidate's row in step with its search trial, and announce it."""
    if trial.purpose != "search":
        return
    candidate = session.get_one(Candidate, trial.candidate_id)
    # Between heats and at rungs, a candidate that has begun still counts as training.
    begun = trial.status == "paused" or (trial.status == "queued" and trial.steps > 0)
    candidate.status = "training" if begun else trial.status
    candidate.steps, candidate.error, candidate.fault = trial.steps, trial.error, trial.fault
    candidate.analysis = None
    if trial.status in ("stopped", "finished"):
        curve = [CurvePoint.model_validate(point) for point in trial.curve]
        evaluation = Evaluation.model_validate(trial.evaluation) if trial.evaluation else None
        candidate.analysis = analyze(curve, evaluation, preflight).model_dump(mode="json")
    elif trial.status == "failed":
        candidate.score = candidate.progress = None
    announce(session, candidate)
