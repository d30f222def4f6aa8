"""The embedded stack: the API and the workers as processes that end with the command."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Self

from rewardsmith.cli.attached import GRACE_SECONDS
from rewardsmith.cli.failures import PREFIX
from rewardsmith.cli.registry import Address, registered
from rewardsmith.core.graphics import require_libraries
from rewardsmith.core.queue import QUEUES
from rewardsmith.core.settings import Settings
from rewardsmith.service.tokens import access_token

SUPERVISOR = "rewardsmith.workers.supervisor"
_LOG_BYTES = 8 * 2**20


class Processes:
    """Modules run as processes. `on_loss` is called when one ends without being told to."""

    def __init__(self, on_loss: Callable[[], None], log: IO[bytes] | None = None) -> None:
        self._on_loss = on_loss
        self._log = log
        self._running: list[subprocess.Popen[bytes]] = []
        self._stopping = False
        self.lost = threading.Event()

    def start(
        self, *command: str, settings: dict[str, str] | None = None, fds: Sequence[int] = ()
    ) -> None:
        variables = {f"REWARDSMITH_{name.upper()}": v for name, v in (settings or {}).items()}
        process = subprocess.Popen(
            # -P keeps the user's folder, which may hold a queue.py, off the import path.
            [sys.executable, "-P", "-m", "rewardsmith.cli.attached", *command],
            stdin=subprocess.PIPE,
            stdout=self._log or sys.stderr,
            stderr=self._log,
            env=os.environ | variables,
            pass_fds=fds,
            start_new_session=True,  # Ctrl-C reaches the command alone, which stops in order
        )
        self._running.append(process)
        threading.Thread(target=self._watch, args=[process], daemon=True).start()

    def stop(self) -> None:
        self._stopping = True
        for process in self._running:
            assert process.stdin
            process.stdin.close()
        for process in self._running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        self._running = []

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        process.wait()
        if not self._stopping:
            self.lost.set()
            self._on_loss()


class OneShotStack:
    """A stack for one verb, on a free loopback port.

    It has a broker of its own and works on one job, so the home's other jobs spend nothing.
    """

    def __init__(self, settings: Settings, job_id: str | None, allow: Sequence[str]) -> None:
        self._settings = settings
        self._only_job = job_id or secrets.token_hex(6)
        self._allow = [*settings.allow, *allow]
        self._log_path = settings.home / "stack.log"
        self.has_workers = False

    def __enter__(self) -> Self:
        home = self._settings.home
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as cleanup, socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self.address = Address(url, access_token(self._settings), self._only_job)
            self._folder = cleanup.enter_context(registered(home, self.address))
            log = cleanup.enter_context(self._log_path.open("ab"))
            if log.tell() > _LOG_BYTES:
                log.truncate(0)
            self._log_start = self._log_path.stat().st_size
            # Stopping the rest breaks the client's connection, and so it asks for `failure`.
            self._processes = Processes(lambda: self._processes.stop(), log)
            cleanup.callback(self._processes.stop)
            fd = listener.fileno()
            self._processes.start(
                "rewardsmith.service.server", str(fd), settings=self._overrides(), fds=[fd]
            )
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start_workers(self, queues: Sequence[str] = QUEUES, allow: Sequence[str] = ()) -> None:
        if "simulate" in queues:
            require_libraries()
        self._allow += allow
        # Without the design queue nothing trains, and one simulator serves any errand.
        few = {} if "design" in queues else {"simulators": "1"}
        self._processes.start(SUPERVISOR, *queues, settings=self._overrides() | few)
        self.has_workers = True

    def failure(self) -> str | None:
        """Why the stack stopped by itself, if it has."""
        # A process closes its sockets a while before it has ended.
        if not self._processes.lost.wait(GRACE_SECONDS):
            return None
        lines = self._log_path.read_bytes()[self._log_start :].decode(errors="replace").splitlines()
        causes = [line.removeprefix(PREFIX) for line in lines if line.startswith(PREFIX)]
        return f"{causes[0] if causes else 'the embedded stack stopped'} (see {self._log_path})"

    def _overrides(self) -> dict[str, str]:
        return {
            "only_job": self._only_job,
            "allow": json.dumps(self._allow),
            "broker_url": f"sqla+sqlite:///{self._folder / 'broker.db'}",
        }
