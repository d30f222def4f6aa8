"""Where a description's robot file lies, and where the files that it refers to lie."""

import os
import re
import unicodedata
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from rewardsmith.core.errors import InputError, nearest

CATALOG = Path(__file__).parent.parent / "catalog"
_PACKAGE = re.compile(r"(?:package|model)://|\$\(find ([^)]+)\)")
_ABSOLUTE = re.compile(r"(?:file:)?/*[A-Za-z]:/|(?:file:)?/+")
_MAX_SUGGESTIONS = 2000
_MAX_LOOKUPS = 100_000


@cache
def genesis_assets() -> Path:
    """The folder of Genesis's own robots, found without importing Genesis."""
    spec = find_spec("genesis")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).resolve().parent / "assets"


def is_shipped(file: str) -> bool:
    """Whether an entity's `file` comes with Genesis or the catalog, and not from the user."""
    return file.lower().startswith(("genesis:", "catalog:"))


def prepare(file: str, folder: Path | None) -> Path:
    """The path at which Genesis can load an entity's `file`: a `.urdf` or an MJCF `.xml`.

    `folder` is the unpacked bundle, whose robots were made loadable when they were uploaded.
    """
    prefix = file[: file.find(":") + 1] if is_shipped(file) else ""
    root = {"": folder, "genesis:": genesis_assets(), "catalog:": CATALOG}[prefix.lower()]
    if root is None:
        raise InputError(f"{file} was not uploaded with its description")
    root, name = root.resolve(), file.removeprefix(prefix).strip()
    path = Finder(root).follow(root, name)
    if path is None or path.suffix not in (".urdf", ".xml"):
        robots = [p for p in root.rglob("*") if p.suffix in (".urdf", ".xml")]
        match = nearest(name[:200], [robot.relative_to(root).as_posix() for robot in robots])
        raise InputError(f"no robot file {file!r}; the nearest is '{prefix}{match}'")
    return path


class Finder:
    """Finds files by the names that other machines and tools gave them, never outside `root`.

    With no root, the files are the user's own and may lie anywhere.
    """

    def __init__(self, root: Path | None) -> None:
        self.root = root
        self._lookups = 0
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, reference: str, folders: list[Path]) -> Path | None:
        """The file that `reference` means, for a robot whose paths start in one of `folders`."""
        reference = reference.strip().replace("\\", "/")[:1024]
        ancestors = [above for f in folders for above in (f, *f.parents) if self._inside(above)]
        if package := _PACKAGE.match(reference):
            # The package's folder is often renamed, or is itself the top of the zip.
            name = (package[1] or "") + reference[package.end() :]
            tries = [(f, tail) for tail in (name, name.partition("/")[2]) for f in ancestors]
        elif absolute := _ABSOLUTE.match(reference):
            parts = reference[absolute.end() :].split("/")
            tries = [] if self.root else [(Path("/"), reference.removeprefix("file:"))]
            tries += [(f, "/".join(parts[i:])) for i in range(len(parts))[-8:] for f in ancestors]
        else:
            tries = [(f, reference.removeprefix("file:")) for f in (*folders, folders[0].parent)]
        for folder, tail in tries:
            if found := self.follow(folder, tail) or self.follow(folder, unquote(tail)):
                return found
        return None

    def require(self, kind: str, reference: str, folders: list[Path]) -> Path:
        if found := self.find(reference, folders):
            return found
        top = self.root or folders[0].parent
        wanted = PurePosixPath(reference.replace("\\", "/")[-200:])
        paths = [path.relative_to(top) for path in self._nearby(folders[0], top)]
        name = nearest(wanted.name, {path.name for path in paths})
        match = nearest(str(wanted), [path.as_posix() for path in paths if path.name == name])
        hint = f"; the nearest is {match!r}" if match else ""
        raise InputError(f"{kind} {reference!r} is missing{hint}")

    def follow(self, folder: Path, name: str) -> Path | None:
        """`folder / name` if it is a file. Like Windows and macOS, this ignores letter case."""
        self._lookups += 1
        if self._lookups > _MAX_LOOKUPS:
            raise InputError(f"the robots refer to too many files: over {_MAX_LOOKUPS:,} paths")
        path = Path(os.path.normpath(folder / name.replace("\\", "/").lstrip("/")))
        if not self._inside(path) or "\0" in name:
            return None
        found = self.root or Path(path.anchor)
        for part in path.relative_to(found).parts:
            exists = os.path.lexists(found / part)
            actual = part if exists else self._listing(found).get(_folded(part))
            if actual is None:
                return None
            found /= actual
        return found if found.is_file() and self._inside(found.resolve()) else None

    def _inside(self, path: Path) -> bool:
        return self.root is None or path.is_relative_to(self.root)

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = {_folded(p.name): p.name for p in folder.iterdir()}
            except OSError:
                self._listings[folder] = {}
        return self._listings[folder]

    def _nearby(self, folder: Path, top: Path) -> list[Path]:
        starts = [start for start in (folder, top) if start.is_relative_to(top)]
        return [
            path
            for start in starts
            for path in islice(start.rglob("*"), _MAX_SUGGESTIONS)
            if os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises where access is denied)
        ]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
