"""Files that workers and the API share: checkpoints, recorded states, robots and exports."""

import contextlib
import os
import secrets
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from rewardsmith.core.errors import InputError


class Artifacts:
    """Bytes by key, in a folder or an object store. A job's keys start with `jobs/<id>/`."""

    def __init__(self, url: str) -> None:
        try:
            self._files, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            hint = "; install rewardsmith[s3]" if url.startswith("s3:") else ""
            raise InputError(f"REWARDSMITH_ARTIFACTS_URL cannot be used: {error}{hint}") from None
        self._root = self._root.rstrip("/")

    def write(self, key: str, content: bytes) -> None:
        """The file appears only when it is whole, as an object does by itself."""
        if not isinstance(self._files, LocalFileSystem):
            self._files.pipe_file(self._path(key), content)
            return
        path = Path(self._path(key))
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{secrets.token_hex(8)}.partial")
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # before the database names it
        partial.replace(path)

    def read(self, key: str) -> bytes:
        return bytes(self._files.cat_file(self._path(key)))

    def exists(self, key: str) -> bool:
        return bool(self._files.exists(self._path(key)))

    def keys(self, folder: str) -> list[str]:
        paths = self._files.find(self._path(folder))
        return [p.removeprefix(f"{self._root}/") for p in paths if not p.endswith(".partial")]

    def delete(self, key_or_folder: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._files.rm(self._path(key_or_folder), recursive=True)

    def _path(self, key: str) -> str:
        return f"{self._root}/{key}"
