"""Putting back the work of dead workers, and sending again what the broker lost."""

import logging
import threading
import time

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.queue import QUEUES, Queue, backlog, wake
from rewardsmith.core.store import errands, jobs, leases
from rewardsmith.core.store.candidates import announce
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Errand, Job, Trial, Worker
from rewardsmith.workers.periodic import every, repeat

MOST_LOSSES = 5
"""Work that takes this many workers down in a row is given up."""
ERRAND_SECONDS = 3600
"""How long an errand's result is remembered."""

_OWNERS = ((Job, Job.id), (Trial, Trial.job_id), (Errand, Errand.job_id))

log = logging.getLogger(__name__)


def reap_forever(store: Store) -> None:
    def reap() -> None:
        requeue(store)
        resend(store)

    with every(60, lambda: prune(store)):
        repeat(reap, min(2, store.settings.lease_seconds / 4), threading.Event())


def requeue(store: Store, holder: str | None = None, blame: bool = True) -> None:
    """Hand out again the work whose lease has lapsed, or all that a stopped worker held."""
    for table, job_id in _OWNERS:
        lapsed = table.holder == holder if holder else table.lease_until < time.time()
        ours = job_id.is_(None) | leases.ours(store, job_id)
        with store.read() as session:
            rows = session.scalars(
                select(table).where(table.lease_until.is_not(None), lapsed, ours)
            ).all()
        for seen in rows:
            assert isinstance(seen, Job | Trial | Errand)
            with store.write() as session:
                row = leases.lock(session, seen)
                # Unless its heartbeat came back, or another reaper was quicker.
                if row and row.lease_until == seen.lease_until:
                    log.warning("%s %s lost its worker", table.__name__.lower(), row.id)
                    _put_back(session, row, row.losses + blame)


def resend(store: Store) -> None:
    """Wake each queue that has work waiting and no message to say so."""
    with store.read() as session:
        waiting = [queue for queue in QUEUES if _has_work(store, session, queue)]
    for queue in waiting:
        if not backlog(store.settings, queue):
            wake(store.settings, queue)


def prune(store: Store) -> None:
    """Forget old errands and dead workers. An export is kept as long as its job."""
    now = time.time()
    kept = (Errand.kind == "export") & exists().where(Job.id == Errand.job_id)
    old = Errand.status.in_(("done", "failed")) & (Errand.asked_at < now - ERRAND_SECONDS)
    with store.write() as session:
        session.execute(delete(Errand).where(old, ~kept))
        session.execute(delete(Worker).where(Worker.seen_at < now - store.settings.lease_seconds))


def _has_work(store: Store, session: Session, queue: Queue) -> bool:
    wanted = [errands.claimable(store, queue)]
    if queue == "design":
        wanted.append((Job.status == "queued") & leases.ours(store, Job.id))
    if queue == "simulate":
        wanted.append((Trial.status == "queued") & leases.ours(store, Trial.job_id))
    return any(session.scalar(select(exists().where(condition))) for condition in wanted)


def _put_back(session: Session, row: leases.Work, losses: int) -> None:
    given_up = losses >= MOST_LOSSES
    error = RewardsmithError(f"{losses} workers in a row died on this; check their memory and logs")
    if isinstance(row, Job) and given_up:
        return jobs.end(session, row, "failed", error)
    leases.release(row, "failed" if given_up else "queued")
    row.losses = 0 if given_up else losses
    if given_up:
        row.error, row.fault = str(error), error.fault
    if isinstance(row, Job):
        jobs.announce_job(session, row)
    elif isinstance(row, Trial) and row.purpose == "search":
        candidate = session.get_one(Candidate, row.candidate_id)
        candidate.status, candidate.error, candidate.fault = row.status, row.error, row.fault
        announce(session, candidate)
