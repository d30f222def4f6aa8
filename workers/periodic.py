"""Doing something at intervals, beside the work of the calling thread."""

import contextvars
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rewardsmith.core.store.leases import LeaseLost

log = logging.getLogger(__name__)


def repeat(action: Callable[[], None], seconds: float, done: threading.Event) -> None:
    """Call `action` now and at intervals until `done`. A database outage only skips a turn."""
    while True:
        try:
            action()
        except LeaseLost:
            return
        except Exception:
            log.exception("a periodic task failed and will be tried again")
        if done.wait(seconds):
            return


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Repeat `action` in a thread while the block runs. No call outlasts the block."""
    done = threading.Event()
    arguments = (repeat, action, seconds, done)
    thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
