"""One machine's workers: fork them, replace any that die, and leave none behind.

Run as `python -m rewardsmith.workers.supervisor [QUEUE...]`. The supervisor has no threads and
holds no connection while it forks, and its workers share the modules that it has imported.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Literal, NamedTuple

import celery.worker.consumer  # noqa: F401 (imported once, for every worker)
from sqlalchemy import delete
from sqlalchemy.exc import OperationalError

from rewardsmith.core.errors import InputError, RewardsmithError, unknown_name
from rewardsmith.core.logs import configure_logging
from rewardsmith.core.queue import QUEUES, Queue
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.leases import holder_id
from rewardsmith.core.store.tables import Worker
from rewardsmith.workers import reaper
from rewardsmith.workers.app import run_worker, wait_for_schema
from rewardsmith.workers.devices import simulator_devices

_GRACE_SECONDS = 1.0
_RESTART_SECONDS = 1.0
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

log = logging.getLogger("rewardsmith.workers.supervisor")


class Post(NamedTuple):
    """A place that one process fills."""

    role: Queue | Literal["reaper"]
    device: str | None = None


def run_workers(settings: Settings, queues: Sequence[str] = QUEUES) -> None:
    """Serve these queues until SIGINT or SIGTERM."""
    configure_logging(settings)
    posts = _posts(settings, queues)
    staff: dict[BaseProcess, Post] = {}
    crashes: dict[Post, list[float]] = defaultdict(list)
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
            signal.signal(number, signal.default_int_handler)
    store = Store(settings)
    try:
        for post in posts:
            staff[_fork(settings, post)] = post
        store.migrate()
        store.engine.dispose()
        while True:
            wait([process.sentinel for process in staff])
            for dead in [process for process in staff if not process.is_alive()]:
                post = staff[dead]
                crashes[post] = [*crashes[post], time.monotonic()] if dead.exitcode == 1 else []
                if _keeps_crashing(crashes[post]):
                    raise RewardsmithError(f"the {post.role} worker cannot start; the log says why")
                log.warning("the %s worker ended with %s; restarting", post.role, dead.exitcode)
                time.sleep(_RESTART_SECONDS)
                staff[_fork(settings, post, holder_id(dead.pid))] = staff.pop(dead)
    except KeyboardInterrupt:
        pass
    finally:
        _dismiss(store, list(staff))


def _posts(settings: Settings, queues: Sequence[str]) -> list[Post]:
    for queue in set(queues) - set(QUEUES):
        raise InputError(unknown_name("queue", queue, QUEUES))
    # Simulators first: they take longest to warm.
    devices = simulator_devices(settings) if "simulate" in queues else []
    posts = [Post("simulate", device) for device in devices]
    posts += [Post(queue) for queue in QUEUES if queue in queues and queue != "simulate"]
    return [*posts, Post("reaper")]


def _keeps_crashing(times: list[float]) -> bool:
    """A broken installation, which no restart mends. A worker that is killed does not count."""
    return len(times) >= 5 and times[-1] - times[-5] < 60


def _fork(settings: Settings, post: Post, predecessor: str | None = None) -> BaseProcess:
    process = multiprocessing.get_context("fork").Process(
        target=_serve, args=(settings, post, predecessor), name=post.role
    )
    process.start()
    return process


def _serve(settings: Settings, post: Post, predecessor: str | None) -> None:
    # Ctrl-C reaches the whole process group. Only the supervisor acts on it.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    try:
        store = Store(settings)
        if post.role == "reaper":
            wait_for_schema(store)
            reaper.reap_forever(store)
        else:
            run_worker(store, post.role, post.device, predecessor)
    except Exception:
        log.exception("the %s worker crashed", post.role)
    os._exit(1)


def _end_with_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def _dismiss(store: Store, staff: list[BaseProcess]) -> None:
    """Stop every worker and put its work back, so that the next start need not wait for leases."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    for process in staff:
        process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in staff:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
    ids = [holder_id(process.pid) for process in staff]
    with suppress(OperationalError):  # then the leases lapse instead
        if store.is_current():
            for id in ids:
                reaper.requeue(store, id, blame=False)
            with store.write() as session:
                session.execute(delete(Worker).where(Worker.id.in_(ids)))


if __name__ == "__main__":
    try:
        run_workers(Settings(), sys.argv[1:] or QUEUES)
    except RewardsmithError as error:
        sys.exit(f"error: {error}")
