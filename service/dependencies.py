"""What routes ask for: the store, the rows that their paths name, and errands' results."""

import asyncio
import time
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import Session

from rewardsmith.core.store import errands
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.events import lock_job
from rewardsmith.core.store.tables import Call, Candidate, Job

Row = TypeVar("Row", Job, Candidate, Call)
_ERRAND_POLL_SECONDS = 0.05


def find(session: Session, table: type[Row], id: str) -> Row:
    """The row, or a 404."""
    # PostgreSQL raises on a NUL instead of finding nothing.
    row = session.get(table, id) if id.isprintable() else None
    if row is None:
        raise HTTPException(404, f"no {table.__name__.lower()} has the id {id!r}")
    return row


def require_job(session: Session, job_id: str) -> None:
    """A 404 unless the job exists. It spares decoding the row, which can hold megabytes."""
    if not (job_id.isprintable() and session.scalar(select(Job.id).where(Job.id == job_id))):
        find(session, Job, job_id)


def locked_job(session: Session, job_id: str) -> Job:
    """The job, which nobody else can change until the transaction ends, or a 404."""
    # Once the lock has found nothing, so does `find`.
    return (job_id.isprintable() and lock_job(session, job_id)) or find(session, Job, job_id)


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


StoreDep = Annotated[Store, Depends(_store)]


def _job_id(store: StoreDep, job_id: str) -> str:
    with store.read() as session:
        require_job(session, job_id)
    return job_id


def _candidate(store: StoreDep, candidate_id: str) -> Candidate:
    with store.read() as session:
        return find(session, Candidate, candidate_id)


JobIdDep = Annotated[str, Depends(_job_id)]
CandidateDep = Annotated[Candidate, Depends(_candidate)]
Wait = Annotated[
    float, Query(ge=0, le=600, description="Seconds to wait for a worker before answering 503.")
]


async def errand_result(store: Store, errand_id: str, seconds: float) -> dict[str, Any]:
    """Wait for a worker without holding a thread. Asking again after a 503 loses no work."""
    start = time.monotonic()
    while (result := await run_in_threadpool(errands.outcome, store, errand_id)) is None:
        waited = time.monotonic() - start
        if waited >= seconds:
            message = "no worker has finished this yet; ask again, and see that workers are running"
            raise HTTPException(503, message, headers={"Retry-After": "1"})
        await asyncio.sleep(min(_ERRAND_POLL_SECONDS + waited / 20, 1))
    return result
