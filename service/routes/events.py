"""A job's events as a stream."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlalchemy import func, select
from sqlalchemy.exc import OperationalError

from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import ENDED, Event, Job
from rewardsmith.service.dependencies import JobIdDep, StoreDep

router = APIRouter(tags=["jobs"])
_POLL_SECONDS = 0.2
_BATCH = 500
_LARGEST_ID = 2**31 - 1


class Head(NamedTuple):
    last_event_id: int
    ended: bool


class Lookout:
    """Watches the database for all streams with one query a tick, and none when there are none."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._wanted: set[str] = set()
        self._tick: asyncio.Task[dict[str, Head]] | None = None
        self._closed = False

    def close(self) -> None:
        self._closed = True

    async def next_head(self, job_id: str) -> Head | None:
        """Where the job stands at the next tick. None when there is nothing left to watch."""
        self._wanted.add(job_id)
        self._tick = self._tick or asyncio.create_task(self._look())
        heads = await asyncio.shield(self._tick)
        return None if self._closed else heads.get(job_id)

    async def _look(self) -> dict[str, Head]:
        try:
            await asyncio.sleep(_POLL_SECONDS)
        finally:
            wanted, self._wanted, self._tick = self._wanted, set(), None
        try:
            return await run_in_threadpool(self._heads, wanted)
        except OperationalError:
            # Streams outlast a restart of the database.
            return dict.fromkeys(wanted, Head(0, ended=False))

    def _heads(self, job_ids: set[str]) -> dict[str, Head]:
        last = select(func.max(Event.id)).where(Event.job_id == Job.id).scalar_subquery()
        with self._store.read() as session:
            rows = session.execute(select(Job.id, last, Job.status).where(Job.id.in_(job_ids)))
            return {id: Head(last_id or 0, status in ENDED) for id, last_id, status in rows}


@router.get("/jobs/{job_id}/events", response_class=EventSourceResponse)
async def follow_events(
    request: Request,
    store: StoreDep,
    job_id: JobIdDep,
    after: Annotated[int, Query(ge=0, le=_LARGEST_ID)] = 0,
    last_event_id: Annotated[int, Header(ge=0, le=_LARGEST_ID)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Every event after `Last-Event-ID` or `after`. The stream closes when the job has ended.

    Events are named `job`, `candidate`, `prompt`, `feedback` and `notice`.
    """
    seen = max(after, last_event_id)
    while head := await request.app.state.lookout.next_head(job_id):
        while seen < head.last_event_id:
            events = await run_in_threadpool(_events_after, store, job_id, seen)
            for event in events:
                yield ServerSentEvent(id=str(event.id), event=event.kind, data=event.data)
            seen = events[-1].id if events else head.last_event_id
        if head.ended:
            return


def _events_after(store: Store, job_id: str, seen: int) -> list[Event]:
    query = select(Event).where(Event.job_id == job_id, Event.id > seen).order_by(Event.id)
    with store.read() as session:
        return list(session.scalars(query.limit(_BATCH)))
