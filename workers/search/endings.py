"""Why a search ends, and the three ways in which a design worker lets go of a job."""

from typing import NamedTuple

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.logs import redact
from rewardsmith.core.store import jobs, leases
from rewardsmith.core.store.candidates import unchecked
from rewardsmith.core.store.tables import Candidate, Job
from rewardsmith.workers.search.calls import OutOfBudget, OutOfReplies
from rewardsmith.workers.search.run import Run


class Ending(NamedTuple):
    reason: str
    """The job's `stop_reason`."""
    cause: str = ""
    """For the user, when the search ended early."""
    error: RewardsmithError | None = None
    """The job fails with it, after confirming what it has."""


COMPLETED = Ending("completed")


def ending_for(run: Run, cause: Exception) -> Ending:
    if isinstance(cause, OutOfReplies):
        return Ending("out_of_replies", "the recorded replies ran out")
    if isinstance(cause, OutOfBudget):
        return Ending("model_budget", str(cause))
    if isinstance(cause, RewardsmithError):
        return Ending("error", redact(str(cause), run.store.settings), cause)
    # Told to stop. If that was for a lost lease, the next write ends the run.
    budget = f"the budget of {run.spec.budget.minutes:g} minutes"
    if run.clock.remaining > 0:
        return Ending("time_budget", f"confirmation needed the rest of {budget}")
    return Ending("time_budget", f"{budget} ran out")


def finish(run: Run, error: RewardsmithError | None = None, reason: str | None = None) -> None:
    """End the job, unless a reward was submitted after its winner had been fixed."""
    with run.edit() as (session, job):
        if error:
            job.stop_reason = reason or job.stop_reason
            error = type(error)(redact(str(error), run.store.settings))
        if error or job.error:
            jobs.end(session, job, "failed", error)
        elif job.stop_reason != "time_budget" and _has_submission(session, job):
            jobs.reopen(session, job)
        else:
            jobs.end(session, job, "succeeded")


def park(run: Run) -> None:
    """Free the thread and stop the clock until a reply comes."""
    with run.edit() as (session, job):
        # A reply that came while the job was running has woken nobody.
        answered = run.count_prompts(session, "answered") != run.replies
        submitted = job.preflight and _has_submission(session, job)
        job.seconds_left = None
        leases.release(job, "queued" if answered or submitted else "waiting")
        jobs.announce_job(session, job)


def _has_submission(session: Session, job: Job) -> bool:
    return bool(session.scalar(select(exists().where(Candidate.job_id == job.id, unchecked()))))
