"""The files of a user's environment class: where they are, and which the simulator may read."""

import hashlib
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import PythonClass

_SOURCES = (".py", ".yaml", ".yml", ".json", ".toml", ".urdf", ".xml")
_MAX_FILES_SEEN = 20_000


def split_factory(python: str) -> tuple[Path, str]:
    """The file and the function that `file.py:factory` names."""
    file, _, factory = python.rpartition(":")
    if not file.endswith(".py") or not factory.isidentifier():
        raise InputError(f"python: expected file.py:factory, not {python!r}")
    return Path(file), factory


def code_folders(python_class: PythonClass) -> list[Path]:
    """The file's folder, or the outermost package that it belongs to, and then `paths`."""
    folder = split_factory(python_class.python)[0].parent
    while (folder / "__init__.py").exists() and (folder.parent / "__init__.py").exists():
        folder = folder.parent
    return [folder, *map(Path, python_class.paths)]


def visible_entries(folder: Path, private: Path) -> list[Path]:
    """What is in `folder`, less `private` and hidden entries, where keys are usually kept."""
    entries = []
    for entry in sorted(folder.glob("[!.]*")):
        if not private.is_relative_to(entry.resolve()):
            entries += [entry] if entry.exists() else []
        elif entry.resolve() != private and not entry.is_symlink():
            entries += visible_entries(entry, private)
    return entries


def source_digest(python_class: PythonClass, private: Path) -> str:
    """A hash that changes when the class's code or configuration is edited."""
    digest = hashlib.sha256()
    files = (path for folder in code_folders(python_class) for path in _walk(folder, private))
    for path in islice(files, _MAX_FILES_SEEN):
        if path.suffix in _SOURCES and path.exists():
            status = path.stat()
            digest.update(repr((str(path), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]


def _walk(top: Path, private: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        skipped = "pyvenv.cfg" in files or Path(folder) == private
        folders[:] = [] if skipped else sorted(name for name in folders if name[0] != ".")
        yield from () if skipped else (Path(folder, name) for name in sorted(files))
