"""Holding a job, a trial or an errand: claim it, keep a heartbeat, guard every write.

Lock order, so that PostgreSQL never deadlocks: a job's row first, then its other rows.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, SQLColumnExpression, select, true
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from rewardsmith.core.store.database import Store
from rewardsmith.core.store.events import lock_job
from rewardsmith.core.store.tables import Errand, Job, Trial

Work = Job | Trial | Errand
Row = TypeVar("Row", bound=Work)

_WATCH_SECONDS = 0.5

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """The work was stopped, deleted or handed to another worker. Drop it and write nothing."""


def holder_id(pid: int | None = None) -> str:
    """The id of a worker process on this machine; by default, of this one."""
    return f"{socket.gethostname()}:{pid or os.getpid()}"


def ours(store: Store, job_id: SQLColumnExpression[Any]) -> ColumnElement[bool]:
    """The condition for work that this stack may touch: a one-shot command serves one job."""
    return job_id == store.settings.only_job if store.settings.only_job else true()


def claim(session: Session, row: Row, lease_seconds: float) -> Row | None:
    """Take a queued row. Returns it as now held, or None if another worker was quicker."""
    current = lock(session, row)
    if current is None or current.status != "queued":
        return None
    current.status = "training" if isinstance(current, Trial) else "running"
    current.attempt += 1
    current.holder = holder_id()
    current.lease_until = time.time() + lease_seconds
    return current


def guard(session: Session, held: Row) -> Row:
    """The row to write to, locked and fresh. Raises `LeaseLost` unless it is still held."""
    attempt = held.attempt
    current = lock(session, held)
    if current is None or current.attempt != attempt or current.lease_until is None:
        raise LeaseLost
    return current


def release(row: Work, status: str) -> None:
    """Give up a guarded row in good order."""
    row.status, row.lease_until, row.holder, row.losses = status, None, None, 0


def lock(session: Session, row: Row) -> Row | None:
    """The row as it is now, which nobody else can change until the session ends."""
    if isinstance(row, Trial):
        lock_job(session, row.job_id)
    return session.get(
        type(row), row.id, with_for_update={"key_share": True}, populate_existing=True
    )


@contextmanager
def heartbeat(store: Store, *held: Work) -> Iterator[threading.Event]:
    """Renew the rows' leases. The event is set within a second of the last one being lost."""
    lost, done = threading.Event(), threading.Event()
    table, attempts = type(held[0]), {(row.id, row.attempt) for row in held}
    still_leased = select(table.id, table.attempt).where(
        table.id.in_([row.id for row in held]), table.lease_until.is_not(None)
    )

    def beat() -> None:
        renewed = time.monotonic()
        while not done.wait(_WATCH_SECONDS):
            try:
                with store.read() as session:
                    if attempts.isdisjoint(map(tuple, session.execute(still_leased))):
                        return lost.set()
                if time.monotonic() - renewed > store.settings.lease_seconds / 4:
                    _renew(store, held)
                    renewed = time.monotonic()
            except SQLAlchemyError as error:
                log.warning("missed a heartbeat: %s", error)

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
    try:
        yield lost
    finally:
        done.set()


def _renew(store: Store, held: tuple[Work, ...]) -> None:
    with store.write() as session:
        for row in held:
            try:
                guard(session, row).lease_until = time.time() + store.settings.lease_seconds
            except LeaseLost:
                continue
