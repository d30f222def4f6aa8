"""Files that workers and the API share: checkpoints, recorded states, robots and exports."""

import contextlib

import fsspec


class Artifacts:
    """Bytes by key, in a folder or an object store. A job's keys start with `jobs/<id>/`."""

    def __init__(self, url: str) -> None:
        self._files, self._root = fsspec.url_to_fs(url, use_listings_cache=False)

    def write(self, key: str, content: bytes) -> None:
        path = self._path(key)
        self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
        # The file appears only when it is whole.
        file = self._files.open(path, "wb", autocommit=False)
        with file:
            file.write(content)
        file.commit()

    def read(self, key: str) -> bytes:
        return bytes(self._files.cat_file(self._path(key)))

    def exists(self, key: str) -> bool:
        return bool(self._files.exists(self._path(key)))

    def keys(self, folder: str) -> list[str]:
        paths = self._files.find(self._path(folder))
        return [path.removeprefix(f"{self._root}/") for path in paths]

    def delete(self, key_or_folder: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._files.rm(self._path(key_or_folder), recursive=True)

    def _path(self, key: str) -> str:
        return f"{self._root}/{key}"
