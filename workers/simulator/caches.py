"""Where simulator children keep compiled kernels.

A cache holds code that later children run. So a child that loads a user's files, and might be
subverted by them, writes only to a copy of its own.
"""

import contextlib
import hashlib
import shutil
import tempfile
from pathlib import Path

from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.settings import Settings

PRIVATE_COPIES_KEPT = 16


def variables(folder: Path) -> dict[str, str]:
    """The environment variables that make Genesis keep its caches in `folder`."""
    return {
        "GS_CACHE_FILE_PATH": str(folder / "genesis"),
        "QD_OFFLINE_CACHE_FILE_PATH": str(folder / "quadrants" / "qdcache"),
        "NUMBA_CACHE_DIR": str(folder / "numba"),
    }


def shared(settings: Settings) -> Path:
    folder = settings.cache / "kernels"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def user_files(env: ResolvedEnv) -> str | None:
    """A name for the user's files that `env` loads. Editing its description leaves it the same."""
    return env.python_class.python if env.python_class else env.bundle


def private(settings: Settings, files: str) -> Path:
    """The cache for one set of a user's files. It begins as a copy of the shared one."""
    root = settings.cache / "private-kernels"
    folder = root / hashlib.sha256(files.encode()).hexdigest()[:24]
    if not folder.exists():
        root.mkdir(parents=True, exist_ok=True)
        by_last_use = sorted(root.glob("[0-9a-f]*"), key=lambda copy: -copy.stat().st_mtime)
        for stale in by_last_use[PRIVATE_COPIES_KEPT - 1 :]:
            shutil.rmtree(stale, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            copy, locks = Path(scratch, "copy"), shutil.ignore_patterns("*.lock")
            with contextlib.suppress(shutil.Error):  # a running child replaced some entry
                shutil.copytree(shared(settings), copy, symlinks=True, ignore=locks)
            with contextlib.suppress(OSError):  # another simulator was quicker
                copy.rename(folder)
    folder.touch()
    return folder
