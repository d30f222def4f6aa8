"""Saving a job's export in a folder, which may hold an earlier one and the user's own files."""

import hashlib
import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

from rewardsmith.cli.client import Client, Pending, job_path
from rewardsmith.core.errors import InputError

MANIFEST = ".rewardsmith-export.json"
"""Each saved file's hash, by which the next export tells it from the user's work."""


def save_export(client: Client, job_id: str, out: Path, candidate: str | None = None) -> list[str]:
    """Download the export into `out`, and give its files' names."""
    path, params = job_path(job_id, "export"), {"candidate": candidate or ""}
    response = None
    if client.stack and not client.stack.has_workers:
        # The export of a job's winner is usually made already, and then it needs no worker.
        with suppress(Pending):
            response = client.request("GET", path, params=params | {"wait": 0})
        if response is None:
            client.stack.start_workers(["design", "simulate"])
    response = response or client.worked("GET", path, params)
    return unpack(response.content, out, job_id)


def unpack(content: bytes, out: Path, job_id: str) -> list[str]:
    """Replace the unchanged files of an earlier export, and nothing else."""
    earlier = _untouched(out)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        hashes = {name: _hash(archive.read(name)) for name in archive.namelist()}
        for name, digest in hashes.items():
            path = out / name
            if path.exists() and path not in earlier and not _holds(path, digest):
                raise InputError(
                    f"the export would overwrite {path}, which is not as an export left it; "
                    f"choose another folder with `rewardsmith export {job_id} --out DIR`"
                )
        # A policy or a reply that was left behind would pass for this reward's.
        for path in earlier:
            path.unlink()
        archive.extractall(out)
    (out / MANIFEST).write_text(json.dumps(hashes, indent=2) + "\n")
    return list(hashes)


def _untouched(out: Path) -> set[Path]:
    try:
        listed = dict(json.loads((out / MANIFEST).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return set()
    return {
        out / name
        for name, digest in listed.items()
        if (out / name).resolve().is_relative_to(out.resolve()) and _holds(out / name, digest)
    }


def _holds(path: Path, digest: str) -> bool:
    return path.is_file() and _hash(path.read_bytes()) == digest


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
