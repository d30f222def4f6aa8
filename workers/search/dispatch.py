"""The design worker's work: each job that it claims keeps one thread, and exports take others."""

import logging
import threading
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.logs import job_context, redact
from rewardsmith.core.store import errands, jobs, leases
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Job
from rewardsmith.workers.periodic import every
from rewardsmith.workers.search.calls import AwaitingReply, Interrupted, OutOfBudget, OutOfReplies
from rewardsmith.workers.search.endings import ending_for, finish, park
from rewardsmith.workers.search.export import write_export
from rewardsmith.workers.search.loop import run_job
from rewardsmith.workers.search.run import Run

MOST_JOBS = 32
"""Running at once on one design worker. Further jobs stay queued."""
THREADS = MOST_JOBS + 8

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._places = threading.Semaphore(MOST_JOBS)

    def work(self) -> None:
        while errand := errands.claim(self._store, "design"):
            errands.serve(self._store, errand, lambda held: write_export(self._store, held.request))
        if self._places.acquire(blocking=False):
            try:
                while job := self._claim():
                    with job_context(job.id), suppress(leases.LeaseLost):
                        serve_job(self._store, job)
            finally:
                self._places.release()

    def _claim(self) -> Job | None:
        store = self._store
        queued = select(Job).where(Job.status == "queued", leases.ours(store, Job.id))
        while True:
            with store.read() as session:
                oldest = session.scalar(queued.order_by(Job.created_at).limit(1))
            if oldest is None:
                return None
            with store.write() as session:
                if job := leases.claim(session, oldest, store.settings.lease_seconds):
                    jobs.announce_job(session, job)
                    return job


def serve_job(store: Store, job: Job) -> None:
    """Run a claimed job until it ends or waits for a reply."""
    log.info("job claimed", extra={"attempt": job.attempt})
    with leases.heartbeat(store, job) as lost:
        run = Run(store, job, lost)
        try:
            with every(1, run.tick):
                run_job(run)
            finish(run)
        except AwaitingReply:
            park(run)
        except (errands.Abandoned, Interrupted, OutOfBudget, OutOfReplies) as cause:
            ending = ending_for(run, cause)
            finish(run, RewardsmithError(f"{ending.cause} before the search began"), ending.reason)
        except RewardsmithError as error:
            finish(run, error)
        except (leases.LeaseLost, OperationalError):
            raise  # Without the database the lease lapses, and the job is run again.
        except Exception as error:
            log.exception("the job crashed")
            finish(run, RewardsmithError(redact(f"the job crashed: {error!r}", store.settings)))
    log.info("job released", extra={"status": run.job.status})
