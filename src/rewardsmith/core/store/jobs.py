"""Changes to a job's state that the API and the workers share. The caller has locked the job."""

import time

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.store import leases
from rewardsmith.core.store.candidates import announce, leader
from rewardsmith.core.store.events import emit
from rewardsmith.core.store.tables import ENDED, UNSETTLED, Candidate, Job, Trial


def announce_job(session: Session, job: Job) -> None:
    emit(session, job.id, "job", status=job.status, phase=job.phase, iteration=job.iteration)


def halt_trials(session: Session, job: Job) -> None:
    """Stop whatever still trains or waits to. Simulators notice, and `reopen` undoes it."""
    unsettled = select(Trial).where(Trial.job_id == job.id, Trial.status.in_(UNSETTLED))
    for trial in session.scalars(unsettled).all():
        trial.halted_as = "paused" if trial.status == "paused" else "queued"
        leases.release(trial, "stopped")
        if trial.purpose == "search":
            _set_status(session, trial.candidate_id, "stopped")
    job.designing = False


def end(session: Session, job: Job, status: str, error: RewardsmithError | None = None) -> None:
    """Close a job with its best result so far. Whoever was running it loses the lease."""
    halt_trials(session, job)
    if job.search_seconds is None and (best := leader(session, job.id)):
        job.best_id = best.id
    if job.baseline_id and session.get_one(Candidate, job.baseline_id).status in UNSETTLED:
        _set_status(session, job.baseline_id, "stopped")
    if error:
        job.error, job.fault = str(error).replace("\0", ""), error.fault
    job.stop_reason = "cancelled" if status == "cancelled" else job.stop_reason or "error"
    job.phase, job.seconds_left, job.ended_at = None, None, time.time()
    leases.release(job, status)
    announce_job(session, job)


def cancel(session: Session, job: Job) -> None:
    """End a job at once. It needs no worker, and does nothing to a job that has ended."""
    if job.status not in ENDED:
        job.cancel_requested = True
        end(session, job, "cancelled")


def reopen(session: Session, job: Job) -> None:
    """Queue an ended job again, after its spec has been given more rounds or budget.

    The winner is open again, so its confirmation goes; the next one gets other seeds.
    Afterwards call `wake(settings, "design", job.id)`.
    """
    session.execute(delete(Trial).where(Trial.job_id == job.id, Trial.purpose == "confirm"))
    session.execute(update(Candidate).where(Candidate.job_id == job.id).values(confirmed=None))
    # A trial that the machinery failed, and not its reward, gets another chance too.
    cut_short = Trial.halted_as.is_not(None) | (Trial.fault == "infrastructure")
    for trial in session.scalars(select(Trial).where(Trial.job_id == job.id, cut_short)).all():
        trial.status = trial.halted_as or "queued"
        trial.halted_as = trial.error = trial.fault = None
        _set_status(session, trial.candidate_id, "queued")
    if job.baseline_id:
        baseline = session.get_one(Candidate, job.baseline_id)
        baseline.steps, baseline.score = 0, None
        _set_status(session, baseline.id, "queued")
    job.resumes += 1
    job.cancel_requested, job.notes = False, []
    job.ended_at = job.search_seconds = job.verdict = None
    job.stop_reason = job.error = job.fault = None
    leases.release(job, "queued")
    announce_job(session, job)


def _set_status(session: Session, candidate_id: str, status: str) -> None:
    candidate = session.get_one(Candidate, candidate_id)
    candidate.status, candidate.error, candidate.fault = status, None, None
    announce(session, candidate)
