"""Calling into a confined child. Everything that comes back from it is untrusted."""

import contextlib
import logging
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

import psutil

from rewardsmith.core.errors import ERRORS, RewardsmithError
from rewardsmith.workers.child import notes, wire
from rewardsmith.workers.child.confinement import available_isolation
from rewardsmith.workers.child.launch import Launch
from rewardsmith.workers.child.notes import Note
from rewardsmith.workers.child.watchdog import Cause, Limits, Watchdog, machine_memory
from rewardsmith.workers.child.wire import Blobs, Json

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
GRACE_SECONDS = 2.0  # to reach its next note and stop there, so that it stays warm
MAX_NOTICES = 100  # per call
_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)

_Inbox = queue.SimpleQueue[tuple[Json, Blobs] | Exception]


class ChildLost(RewardsmithError):
    """The child has ended. `what` completes a sentence such as "the reward ..."."""

    def __init__(self, cause: Cause, what: str, last_note: Note) -> None:
        super().__init__(f"the confined process {what}")
        self.cause, self.what, self.last_note = cause, what, last_note


class Stopped(RewardsmithError):
    """The caller's `should_stop` ended the call."""


def one_line(text: object, limit: int = 2000) -> str:
    """A child's text, made fit for a terminal and a database."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)[:limit]).split())


class Child:
    """A process that serves `module.HANDLERS`, one call at a time. It starts in the background.

    It may read `readable` except for what lies in `private`, and write `writable`, the first
    of which may also get the bytecode that the installer left out.
    """

    def __init__(
        self,
        module: str,
        *,
        readable: Iterable[Path] = (),
        writable: Iterable[Path] = (),
        private: Iterable[Path] = (),
        env: dict[str, str] | None = None,
        cuda: bool = False,
        memory_bytes: int | None = None,
        isolation: str | None = None,
    ) -> None:
        self.isolation = isolation or available_isolation()
        """The layers in force. A child that cannot apply one of them dies."""
        self._memory_bytes = memory_bytes or machine_memory() * 3 // 4
        paths = (list(readable), list(writable), list(private))
        self._launch = Launch(module, paths, env or {}, cuda, self.isolation)
        self.pid = self._launch.process.pid
        self._process = psutil.Process(self.pid)
        self._closed = False

    @property
    def alive(self) -> bool:
        return not self._closed and self._launch.process.poll() is None

    @property
    def resident_bytes(self) -> int:
        with contextlib.suppress(psutil.Error):
            return int(self._process.memory_info().rss)
        return 0

    def call(
        self,
        method: str,
        payload: Json,
        blobs: Blobs | None = None,
        *,
        on_note: Callable[[Note], None] | None = None,
        should_stop: Callable[[], bool] | None = None,
        stall_seconds: float = 60,
        limits: Callable[[Note], Limits | None] = lambda _: None,
    ) -> tuple[Json, Blobs]:
        """Run a handler. Raises its error, `Stopped` or `ChildLost`.

        `on_note` hears the notes that carry a `notice`. The child may go `stall_seconds`
        without a note, unless `limits` has other limits for its last one.
        """
        if self._closed:
            raise ChildLost("kill", "was closed", {})
        page_fd = self._launch.page_fd
        notes.clear(page_fd)
        watchdog = Watchdog(
            self._process, page_fd, self._memory_bytes, lambda n: limits(n) or Limits(stall_seconds)
        )
        inbox: _Inbox = queue.SimpleQueue()
        request = ({"method": method, "payload": payload}, blobs or {}, inbox)
        threading.Thread(target=self._exchange, args=request, daemon=True).start()
        try:
            reply = self._await_reply(inbox, watchdog, on_note, should_stop)
        except BaseException:  # the child is in mid-call, so its pipes are of no further use
            self.close()
            raise
        return self._unpack(*reply)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._launch.kill()
            self._launch.release()

    def _exchange(self, request: Json, blobs: Blobs, inbox: _Inbox) -> None:
        """All reading and writing is on this thread, where a silent child can block nothing."""
        try:
            wire.send(self._launch.requests, request, blobs)
            heard = 0
            while "note" in (received := wire.receive(self._launch.replies))[0]:
                if (heard := heard + 1) <= MAX_NOTICES:
                    inbox.put(received)
            inbox.put(received)
        except Exception as error:
            inbox.put(error)

    def _await_reply(
        self,
        inbox: _Inbox,
        watchdog: Watchdog,
        on_note: Callable[[Note], None] | None,
        should_stop: Callable[[], bool] | None,
    ) -> tuple[Json, Blobs]:
        deadline = None
        while True:
            try:
                received = inbox.get(timeout=TICK_SECONDS)
            except queue.Empty:
                if objection := watchdog.objection():
                    raise ChildLost(*objection, watchdog.note) from None
                if deadline is None and should_stop and should_stop():
                    notes.request_stop(self._launch.page_fd)
                    deadline = time.monotonic() + GRACE_SECONDS
                if deadline and time.monotonic() > deadline:
                    raise Stopped("the work was stopped") from None
                continue
            match received:
                case Exception():
                    self._explain(received)
                case {"note": fields}, _:
                    if on_note and isinstance(fields, dict):
                        on_note(fields)
                case _:
                    return received

    def _unpack(self, message: Json, blobs: Blobs) -> tuple[Json, Blobs]:
        match message:
            case {"result": dict(result)}:
                return result, blobs
            case {"interrupted": _}:
                raise Stopped("the work was stopped")
            case {"error": error, "fault": str(fault)} if fault in ERRORS:
                if "trace" in message:
                    log.error("a confined process raised:\n%s", _printable(str(message["trace"])))
                raise ERRORS[fault](one_line(error))
        last_note = notes.latest(self._launch.page_fd)[1]
        self.close()
        if "out_of_memory" in message:
            raise ChildLost("memory", "ran out of memory", last_note)
        raise ChildLost("crash", "sent a malformed reply", last_note)

    def _explain(self, error: Exception) -> NoReturn:
        """Raise the reason for which the exchange broke off."""
        last_note = notes.latest(self._launch.page_fd)[1]
        if not isinstance(error, EOFError | BrokenPipeError):
            raise ChildLost("crash", f"could not be talked to: {one_line(error)}", last_note)
        self._launch.wait(GRACE_SECONDS)
        status = self._launch.process.poll() or 0
        output = _printable(self._launch.output.decode(errors="replace"))
        log.warning("a confined process ended with status %s:\n%s", status, output)
        if -status in _OUTSIDE_SIGNALS:
            raise ChildLost("kill", f"was ended by {signal.Signals(-status).name}", last_note)
        if status < 0:
            raise ChildLost("crash", f"crashed: {signal.strsignal(-status)}", last_note)
        last_line = output.rpartition("\n")[2] or "it printed nothing"
        raise ChildLost("crash", f"exited with status {status}: {last_line}", last_note)


def _printable(text: str) -> str:
    return "\n".join(filter(None, map(one_line, text[-8192:].splitlines())))
