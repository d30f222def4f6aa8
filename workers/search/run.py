"""A job in the hands of a design worker: its row, its clock and when to stop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store import errands, leases
from rewardsmith.core.store.candidates import leader
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.events import emit
from rewardsmith.core.store.jobs import announce_job
from rewardsmith.core.store.tables import Call, Job
from rewardsmith.workers.search.budget import Clock


class Run:
    def __init__(self, store: Store, job: Job, lost: threading.Event) -> None:
        self.store = store
        self.job = job
        """The row as of the last `edit`."""
        self.spec = JobSpec.model_validate(job.spec)
        self.env = ResolvedEnv.model_validate(job.env)
        self.clock = Clock(job, self.spec, store.settings.lease_seconds)
        self._lost = lost
        self._editing = threading.Lock()
        with store.read() as session:
            self.replies = self.count_prompts(session, "answered")

    @property
    def preflight(self) -> Preflight:
        return Preflight.model_validate(self.job.preflight)

    @property
    def searching(self) -> bool:
        """The winner is not fixed yet."""
        return self.job.search_seconds is None

    def should_stop(self) -> bool:
        out_of_time = self.clock.remaining <= 0 or (self.searching and self.clock.must_confirm)
        return out_of_time or self._lost.is_set()

    @contextmanager
    def edit(self) -> Iterator[tuple[Session, Job]]:
        """A transaction on the job. Raises `LeaseLost` if it was cancelled or handed on."""
        with self._editing:
            with self.store.write() as session:
                job = leases.guard(session, self.job)
                job.seconds = self.clock.seconds
                yield session, job
            self.job = job

    def begin(self, phase: str, iteration: int | None = None) -> None:
        with self.edit() as (session, job):
            job.phase, job.designing = phase, phase == "design"
            job.iteration = iteration or job.iteration
            announce_job(session, job)

    def note(self, text: str) -> None:
        """Tell the user now, and again with the result."""
        with self.edit() as (session, job):
            add_note(session, job, text)

    def wait_until(self, done: Callable[[Session], bool]) -> None:
        """Raises `Abandoned` when the time is up or the job is no longer ours."""
        while True:
            with self.store.read() as session:
                if done(session):
                    return
            if self.should_stop():
                raise errands.Abandoned
            time.sleep(0.5 if self.clock.queued else 0.1)

    def tick(self) -> None:
        """Keep the time used, the time left and the best so far up to date."""
        with self.edit() as (session, job):
            if job.search_seconds is None:
                best = leader(session, job.id)
                if best and best.id != job.best_id:
                    job.best_id = best.id
                    announce_job(session, job)
            job.seconds_left = self.clock.update(session, job)

    def count_prompts(self, session: Session, status: str) -> int:
        counted = select(func.count()).where(Call.job_id == self.job.id, Call.status == status)
        return session.scalar(counted) or 0


def add_note(session: Session, job: Job, text: str) -> None:
    if text not in job.notes:
        job.notes = [*job.notes, text]
        emit(session, job.id, "notice", text=text)
