"""Zips: written reproducibly, and unpacked within limits."""

import io
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from rewardsmith.core.errors import InputError

MAX_UNPACKED_BYTES = 512 * 2**20
MAX_FILES = 5000
MAX_PATH_PARTS = 32
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_ENTRY_SIGNATURE = b"PK\x01\x02"


def check_size(files: Mapping[str, bytes | Path]) -> None:
    sizes = [len(f) if isinstance(f, bytes) else f.stat().st_size for f in files.values()]
    _limit(len(files), sum(sizes))


def write_zip(files: Mapping[str, bytes | Path]) -> bytes:
    """Equal files give equal bytes, so that a zip can be named after its hash."""
    check_size(files)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, item in sorted(files.items()):
            content = item if isinstance(item, bytes) else item.read_bytes()
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def extract_zip(content: bytes, folder: Path) -> None:
    """Unpack into `folder`, leaving out what macOS adds. Every entry is checked first."""
    # Listing a million entries takes seconds, so count them before that. Folders are entries too.
    _limit(content.count(_ENTRY_SIGNATURE) // 4, 0)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = [(entry, _path(entry)) for entry in archive.infolist()]
            files = [(entry, path) for entry, path in entries if path]
            _limit(len(files), sum(entry.file_size for entry, _ in files))
            for entry, path in files:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry) as source, (folder / path).open("xb") as target:
                    # In pieces: zipfile then never inflates more than the entry declares.
                    shutil.copyfileobj(source, target)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"the zip holds {str(path)!r} twice") from None
    except OSError as error:
        raise InputError(f"the zip cannot be unpacked: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InputError(f"the zip is damaged: {error}") from None


def _limit(files: int, size: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"an environment may hold at most {MAX_FILES:,} files")
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"an environment may hold at most {MAX_UNPACKED_BYTES >> 20} MiB unpacked")


def _path(entry: zipfile.ZipInfo) -> PurePosixPath | None:
    """Where an entry goes, or None for a folder or clutter."""
    name = _name(entry).replace("\\", "/")
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:", name):
        raise InputError(f"the zip's entry {name!r} points outside the zip")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise InputError(f"the zip's entry {name!r} is a link; zip the file itself")
    if entry.flag_bits & _ENCRYPTED:
        raise InputError("the zip is encrypted; make one without a password")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"the zip's entry {name!r} must be stored or deflated")
    if len(path.parts) > MAX_PATH_PARTS:
        raise InputError(f"the zip's folders are more than {MAX_PATH_PARTS} levels deep")
    clutter = "__MACOSX" in path.parts or path.name.startswith("._")
    return None if name.endswith("/") or not path.parts or clutter else path


def _name(entry: zipfile.ZipInfo) -> str:
    # macOS writes UTF-8 names without saying so; Windows writes the DOS code page.
    if entry.flag_bits & _UTF8_NAME:
        return entry.filename
    try:
        return entry.filename.encode("cp437").decode()
    except UnicodeError:
        return entry.filename
