"""Confining this process, as far as the kernel can."""

import contextlib
import ctypes
import errno
import os
import signal
import struct
import sys
import threading
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from rewardsmith.workers.child import landlock, seccomp

FULL_ISOLATION = "landlock+seccomp"

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522


@cache
def available_isolation() -> str:
    """`landlock+seccomp`, or less where the system offers less: `landlock`, `seccomp` or `none`."""
    if sys.platform != "linux":
        return "none"
    layers = {"landlock": landlock.version() > 0, "seccomp": _has_seccomp()}
    return "+".join(name for name, present in layers.items() if present) or "none"


def confine(isolation: str, grants: Iterable[tuple[Path, int]]) -> None:
    """Apply each layer named, or raise. Threads that are running already stay unconfined."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError):  # when memory runs out, the kernel should pick this process
        Path("/proc/self/oom_score_adj").write_text("1000")
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # Root's capabilities would let it read its parent's environment, Landlock or not.
    header = ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITY_VERSION_3, 0))
    landlock.checked(ctypes.CDLL(None, use_errno=True).capset(header, bytes(24)))
    if "seccomp" in isolation:
        seccomp.restrict()
    if "landlock" in isolation:
        landlock.restrict(grants)


def die_with(parent_pid: int) -> None:
    """End when the parent does, even if it is killed and this process is stuck."""
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent_pid:
            os._exit(1)
    else:
        threading.Thread(target=_watch_parent, args=[parent_pid], daemon=True).start()


def _watch_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    os._exit(1)


def _has_seccomp() -> bool:
    try:
        import pyseccomp  # noqa: F401

        _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER)
    except (ImportError, RuntimeError):  # libseccomp is missing
        pass
    except OSError as error:
        # Only a kernel that takes filters gets as far as noticing that none was given.
        return error.errno == errno.EFAULT
    return False


def _prctl(option: int, value: int) -> None:
    arguments = map(ctypes.c_ulong, (value, 0, 0, 0))
    landlock.checked(ctypes.CDLL(None, use_errno=True).prctl(option, *arguments))
