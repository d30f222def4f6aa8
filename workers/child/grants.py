"""Which files a child may use: the system's libraries, Python's, and those named for it."""

import os
import site
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from rewardsmith.workers.child.landlock import LIST, READ, WRITE

Grant = tuple[Path, int]

_NVIDIA = ("/usr/local/cuda", "/usr/local/nvidia")  # containers mount the driver in the second
_PREFIXES = ("/", "/usr", "/usr/local", *_NVIDIA, sys.prefix, sys.base_prefix)
_UNDER_A_PREFIX = "bin sbin lib lib32 lib64 libexec include share pyvenv.cfg"
_SYSTEM = """
    /etc/ld.so.cache /etc/localtime /etc/os-release /etc/fonts /etc/glvnd /etc/drirc /etc/mime.types
    /proc/self /proc/cpuinfo /proc/meminfo /proc/stat /proc/sys/vm /sys/devices/system
    /sys/fs/cgroup /dev/urandom /dev/random /dev/zero /nix/store
"""
# An editable install may place these outside every entry of `sys.path`.
_OFTEN_EDITABLE = ("rewardsmith", "genesis", "rsl_rl")


def grants(
    readable: Iterable[Path], writable: Iterable[Path], private: list[Path], cuda: bool
) -> Iterator[Grant]:
    for path in (*_system(), *_python()):
        yield path, READ
    for folder in sys.path:
        yield Path(folder), LIST
    for path in readable:
        yield from _without_secrets(path.resolve(), private)
    for path in (*writable, Path(os.devnull)):
        yield path, WRITE
    if cuda:
        yield from ((Path(path), READ) for path in ("/proc", "/sys", "/etc/nvidia"))
        # The driver names its threads, and fails to start if it cannot.
        yield Path("/proc/self/task"), WRITE
        yield from ((path, WRITE) for path in (*Path("/dev").glob("nvidia*"), Path("/dev/dxg")))


def _system() -> Iterator[Path]:
    # Never a whole prefix: a project may live in /usr/src, or be its own virtual environment.
    yield from (Path(prefix, name) for prefix in _PREFIXES for name in _UNDER_A_PREFIX.split())
    yield from map(Path, _SYSTEM.split())
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        yield from Path(folder).glob("*.so*")


def _python() -> Iterator[Path]:
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    yield from map(Path, installed)
    # Any other entry may be a checkout with a .env, so only its code is granted.
    for folder in map(Path, sys.path):
        if str(folder) not in installed and not folder.is_relative_to(Path(sys.base_prefix, "lib")):
            yield from folder.glob("*.py")
            yield from (file.parent for file in folder.glob("*/__init__.py"))
    for spec in filter(None, map(find_spec, _OFTEN_EDITABLE)):
        for package in map(Path, spec.submodule_search_locations or ()):
            yield package
            yield from filter(Path.is_symlink, package.iterdir())


def _without_secrets(path: Path, private: list[Path]) -> Iterator[Grant]:
    """Read access to `path`, less the private folders in it and the hidden files at its top."""
    if path in private:
        return
    entries = list(path.iterdir()) if path.is_dir() else []
    visible = [entry for entry in entries if not entry.name.startswith(".")]
    if visible == entries and not any(folder.is_relative_to(path) for folder in private):
        yield path, READ
        return
    yield path, LIST
    for entry in visible:
        if not entry.is_symlink():  # as in a folder granted whole, a link opens nothing more
            yield from _without_secrets(entry, private)
