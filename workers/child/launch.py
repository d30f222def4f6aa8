"""Starting a child with a clean environment, and ending it with all that it started."""

import contextlib
import json
import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path

from rewardsmith.workers.child import main, notes

_TAIL_BYTES = 8192
_INHERITED = ("PATH", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYOPENGL_PLATFORM")
_THREAD_POOLS = ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR")


class Launch:
    """A running child's pipes, page of notes and scratch folder."""

    def __init__(
        self,
        module: str,
        paths: tuple[list[Path], list[Path], list[Path]],
        env: dict[str, str],
        cuda: bool,
        isolation: str,
    ) -> None:
        """`paths` are the readable, the writable and the private ones."""
        self._scratch = Path(tempfile.mkdtemp(prefix="rewardsmith-child-"))
        self._page = tempfile.TemporaryFile()  # noqa: SIM115
        self.page_fd = self._page.fileno()
        notes.clear(self.page_fd)
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        self.requests, self.replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        self._fds = (their_requests, their_replies, self.page_fd)
        self.output = b""
        """The end of what it has printed."""

        readable, writable, private = paths
        for folder in writable:
            folder.mkdir(parents=True, exist_ok=True)
        groups = (readable, [*writable, self._scratch], private)
        launch = {
            "parent": os.getpid(),
            "fds": self._fds,
            "paths": [[str(Path(path).resolve()) for path in group] for group in groups],
            "cuda": cuda,
            "isolation": isolation,
        }
        (self._scratch / main.LAUNCH_FILE).write_text(json.dumps(launch))
        started: Future[subprocess.Popen[bytes]] = Future()
        if writable and not _is_compiled("torch"):
            # uv installs no bytecode, and a child that cannot save any would compile at each start.
            env = {"PYTHONPYCACHEPREFIX": str(writable[0] / "bytecode")} | env
        arguments = (module, _environment(self._scratch, cuda) | env, started)
        self._keeper = threading.Thread(target=self._keep, args=arguments, daemon=True)
        self._keeper.start()
        try:
            self.process = started.result()
        finally:
            os.close(their_requests)
            os.close(their_replies)

    def wait(self, seconds: float) -> None:
        """Until it has ended and all its output is in, or for `seconds`."""
        self._keeper.join(seconds)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # the group is empty
            os.killpg(self.process.pid, signal.SIGKILL)
        self.wait(5)

    def release(self) -> None:
        for stream in (self.requests, self.replies, self._page):
            with contextlib.suppress(BrokenPipeError):
                stream.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _keep(
        self, module: str, env: dict[str, str], started: "Future[subprocess.Popen[bytes]]"
    ) -> None:
        # Linux ends a child with the thread that started it, so this one lives as long as it does.
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", main.__name__, module],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                cwd=self._scratch,
                env=env,
                pass_fds=self._fds,
                start_new_session=True,
            )
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(process)
        with process:
            assert process.stdout is not None
            while chunk := process.stdout.read(1 << 16):
                self.output = (self.output + chunk)[-_TAIL_BYTES:]


def _is_compiled(package: str) -> bool:
    spec = find_spec(package)
    return not (spec and spec.cached) or Path(spec.cached).exists()


def _environment(scratch: Path, cuda: bool) -> dict[str, str]:
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env |= {f"{pool}_NUM_THREADS": "1" for pool in _THREAD_POOLS}
    env |= {"HOME": str(scratch), "TMPDIR": str(scratch), "USER": "rewardsmith", "PYTHONUTF8": "1"}
    env["PYTHONUSERBASE"] = site.getuserbase()
    if folders := os.environ.get("PYTHONPATH"):
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders.split(os.pathsep)))
    if not cuda:
        env["CUDA_VISIBLE_DEVICES"] = ""
    return env
