"""A job's events, which the terminal and the dashboard follow."""

from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from rewardsmith.core.store.tables import Event, Job

EventKind = Literal[
    "job",  # {status, phase, iteration}: the job's row changed
    "candidate",  # {id, iteration, status, steps, score}
    "prompt",  # {id}: a manual prompt opened or was answered
    "feedback",  # {text}
    "notice",  # {text}: something slow or surprising, such as a download
]


def lock_job(session: Session, job_id: str) -> Job | None:
    """The job as it is now. Lock it before changing any of its rows."""
    # FOR NO KEY UPDATE: a full lock would deadlock with inserts that refer to the job.
    return session.get(Job, job_id, with_for_update={"key_share": True}, populate_existing=True)


def emit(session: Session, job_id: str, kind: EventKind, **data: Any) -> None:
    """Add an event in the transaction that makes the change it announces."""
    # With the job's row locked, its events commit in id order and no reader skips one.
    if session.scalar(select(Job.id).where(Job.id == job_id).with_for_update(key_share=True)):
        session.add(Event(job_id=job_id, kind=kind, data=data))
