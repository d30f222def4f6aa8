"""Noticing that a child has stalled or takes too much memory."""

import contextlib
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from rewardsmith.workers.child import notes

Cause = Literal[
    "stall",  # too long on one note
    "surge",  # too much new memory on one note
    "memory",  # too much memory in all
    "crash",  # it died by itself, or broke the protocol
    "kill",  # somebody else ended it
]


class Limits(NamedTuple):
    """What a child may use between one note and the next."""

    seconds: float
    new_bytes: float = math.inf


SLOW = Limits(seconds=3600)


def machine_memory() -> int:
    """Bytes of memory on this machine, or in this container."""
    total: int = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # no control group, or one without a limit
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


class Watchdog:
    """Follows one call. Time spent waiting for a core is free, so load causes no false alarm."""

    def __init__(
        self,
        process: psutil.Process,
        page_fd: int,
        memory_bytes: int,
        limits: Callable[[notes.Note], Limits],
    ) -> None:
        self._process, self._page_fd = process, page_fd
        self._memory_bytes, self._limits = memory_bytes, limits
        self._mark: bytes | None = None
        self._seconds = self._cpu = self._clock = 0.0
        self._bytes_before = 0
        self.note: notes.Note = {}

    def objection(self) -> tuple[Cause, str] | None:
        """Why the child should be ended, if it should. Call it several times a second."""
        try:
            with self._process.oneshot():
                cpu = sum(self._process.cpu_times()[:2])
                resident = self._process.memory_info().rss
                busy = self._process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        except psutil.Error:  # it has died, and its pipe will say so
            return None
        clock = time.monotonic()
        mark, self.note = notes.latest(self._page_fd)
        if mark != self._mark:
            self._mark, self._seconds, self._bytes_before = mark, 0.0, resident
        else:
            elapsed = min(clock - self._clock, 1.0)  # this process may have been suspended
            self._seconds += min(cpu - self._cpu, elapsed) if busy else elapsed
        self._cpu, self._clock = cpu, clock

        limits = SLOW if self.note.get("slow") else self._limits(self.note)
        if self._seconds > limits.seconds:
            return "stall", f"did not finish within {limits.seconds:.0f} s"
        if resident - self._bytes_before > limits.new_bytes:
            return "surge", f"took over {limits.new_bytes / 2**30:.1f} GiB of memory"
        if resident > self._memory_bytes:
            return "memory", f"took over {self._memory_bytes / 2**30:.1f} GiB of memory"
        return None
