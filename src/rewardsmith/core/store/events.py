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


def emit(session: Session, job_id: str, kind: EventKind, **data: Any) -> None:
    """Add an event in the transaction that makes the change it announces."""
    # With the job's row locked, its events commit in id order and no reader skips one.
    if session.scalar(select(Job.id).where(Job.id == job_id).with_for_update()):
        session.add(Event(job_id=job_id, kind=kind, data=data))
