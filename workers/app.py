"""One Celery worker process. Its only task empties its queue's work from the database."""

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy.exc import OperationalError

from rewardsmith.core.queue import Queue, celery_app
from rewardsmith.core.schemas.check import CheckRequest
from rewardsmith.core.store import errands
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.leases import holder_id
from rewardsmith.core.store.tables import Errand, Json, Worker
from rewardsmith.workers import reaper
from rewardsmith.workers.periodic import every


class Role(NamedTuple):
    work: Callable[[], object]
    warm: Callable[[], object] = lambda: None
    close: Callable[[], object] = lambda: None
    threads: int = 1


def run_worker(store: Store, queue: Queue, device: str | None, predecessor: str | None) -> None:
    """Serve a queue until SIGTERM. `predecessor` is the dead worker that this one replaces."""
    role = _role(store, queue, device)

    def stop(*_: object) -> None:
        try:
            role.close()
        finally:
            os._exit(0)

    signal.signal(signal.SIGTERM, stop)
    if predecessor:
        with suppress(OperationalError):  # then its leases lapse instead
            reaper.requeue(store, predecessor)

    app = celery_app(store.settings)

    @app.task(name=queue)  # type: ignore[untyped-decorator]
    def task(_id: str | None) -> None:
        # The id is for the eye. Fairness decides what is served, whichever message came.
        role.work()

    # Unlike the command-line worker, this one leaves signals and logging to us.
    worker = app.WorkController(
        hostname=holder_id(),
        queues=[queue],
        pool_cls="threads" if role.threads > 1 else "solo",
        concurrency=role.threads,
        prefetch_multiplier=0 if role.threads > 1 else 1,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    with every(store.settings.lease_seconds / 4, lambda: _register(store, queue, device)):
        role.warm()
        wait_for_schema(store)
        worker.start()


def wait_for_schema(store: Store) -> None:
    """Workers start, and warm up, while the supervisor migrates."""
    while True:
        try:
            if store.is_current():
                return
            time.sleep(0.05)
        except OperationalError:
            time.sleep(1)


def _role(store: Store, queue: Queue, device: str | None) -> Role:
    if queue == "simulate":
        from rewardsmith.workers.simulator.shift import Shift

        shift = Shift(store, str(device), holder_id())
        return Role(shift.work, shift.warm, shift.close)

    if queue == "design":
        from rewardsmith.workers.search.dispatch import THREADS, Dispatcher

        return Role(Dispatcher(store).work, threads=THREADS)

    from rewardsmith.workers.validator.validator import Validator

    validator = Validator(store)

    def check(errand: Errand) -> Json:
        return validator.check(CheckRequest.model_validate(errand.request)).model_dump(mode="json")

    def work() -> None:
        while errand := errands.claim(store, "check"):
            errands.serve(store, errand, check)

    return Role(work, validator.warm, validator.close)


def _register(store: Store, queue: Queue, device: str | None) -> None:
    from rewardsmith.workers.child.confinement import available_isolation

    wait_for_schema(store)
    with store.write() as session:
        worker = session.get(Worker, holder_id()) or Worker(id=holder_id())
        worker.host, worker.pid = socket.gethostname(), os.getpid()
        worker.queue, worker.device, worker.seen_at = queue, device, time.time()
        if queue != "design":
            worker.isolation = worker.isolation or available_isolation()
        session.add(worker)
