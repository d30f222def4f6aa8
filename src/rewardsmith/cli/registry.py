"""How a verb finds a server that is already running on the same home."""

import fcntl
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import urlencode


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)
    only_job: str | None = None
    """Set for the stack of a one-shot verb."""

    def link(self, path: str, with_token: bool) -> str:
        return self.url + path + (f"?{urlencode({'token': self.token})}" if with_token else "")


@contextmanager
def registered(home: Path, address: Address) -> Iterator[Path]:
    """List a server, and give it a private folder. A lock says that it is alive."""
    (home / "stacks").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=home / "stacks"))
    with (folder / "draft").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            json.dump(asdict(address), file)
            file.flush()
            (folder / "draft").rename(folder / "address.json")
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def find_server(home: Path, job_id: str | None) -> Address | None:
    """The `run` that is working on this job, else a `serve`."""
    by_job = {address.only_job: address for address in _alive(home)}
    return by_job.get(job_id) or by_job.get(None)


def _alive(home: Path) -> Iterator[Address]:
    for path in list(home.glob("stacks/*/address.json")):
        try:
            with path.open() as file:
                text = file.read()
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            shutil.rmtree(path.parent, ignore_errors=True)  # its owner was killed
        except BlockingIOError:
            yield Address(**json.loads(text))
        except FileNotFoundError:
            continue  # it has just stopped
