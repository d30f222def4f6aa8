"""The real stack, Redis and PostgreSQL as subprocesses on loopback, for end-to-end tests."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

ROOT = Path(__file__).parent.parent
POOLS = ROOT / "benchmarks" / "pools"
COMMAND = [sys.executable, "-P", "-m", "rewardsmith.cli.main"]
TOKEN = "token-for-tests"
TINY_TRAINING = {"steps": 6000, "envs": 24}
ENDED = ("succeeded", "failed", "cancelled")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=300, what="the condition"):
    """The first truthy value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


def require_program(name, *folders):
    """The program's path. Without it the test skips, or fails when REWARDSMITH_TEST_ALL=1."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if not path:
        give_up = pytest.fail if os.environ.get("REWARDSMITH_TEST_ALL") == "1" else pytest.skip
        give_up(f"{name} is not installed")
    return path


def environment(home, **settings):
    """Variables for a process under test: no real key or server, and `REWARDSMITH_<SETTING>`s."""
    ours = ("REWARDSMITH_", "ANTHROPIC_", "OPENAI_")
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(ours) or name == "REWARDSMITH_CACHE"
    }
    settings = {"home": home, "token": TOKEN} | settings
    return variables | {f"REWARDSMITH_{name.upper()}": str(v) for name, v in settings.items()}


def run_cli(home, *arguments, input=None, cwd=None, **settings):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(home, **settings),
        input=input or "",
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )


def stop(process):
    process.terminate()
    process.wait(60)


class Stack:
    """`rewardsmith serve`, which may name the checkout's and the temporary folder's files."""

    def __init__(self, home, *, workers=True, **settings):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.token = TOKEN
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.home / "serve.log"
        settings = {"allow": f"{ROOT},{tempfile.gettempdir()}", "simulators": 1} | settings
        self.env = environment(self.home, **settings)
        self.client = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=600,
            trust_env=False,
        )
        self._arguments = ["serve", "--port", str(self.port)] + ["--no-workers"] * (not workers)

    def spawn(self, *arguments):
        """Start another verb, such as `worker`, with this stack's settings and log."""
        with self.log.open("ab") as log:
            return subprocess.Popen([*COMMAND, *arguments], env=self.env, stdout=log, stderr=log)

    def start(self):
        self.process = self.spawn(*self._arguments)
        wait_until(self._healthy, what="the API")
        return self

    def stop(self):
        stop(self.process)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
        self.client.close()

    def get(self, path, **params):
        response = self.client.get(f"/api/v1{path}", params=params)
        assert response.is_success, response.text
        return response.json()

    def post(self, path, **body):
        response = self.client.post(f"/api/v1{path}", json=body)
        assert response.is_success, response.text
        return response.json()

    def submit(self, **spec):
        """Submit a job, by default a tiny one on the cartpole, and give its id."""
        return self.post("/jobs", **{"env": "cartpole-swingup", "training": TINY_TRAINING} | spec)[
            "id"
        ]

    def wait_for(self, job_id, statuses=ENDED):
        """The job, once it has one of these statuses or has ended."""

        def reached():
            job = self.get(f"/jobs/{job_id}")
            return job["status"] in (*statuses, *ENDED) and job

        return wait_until(reached, 600, f"job {job_id}; see {self.log}")

    def _healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.client.get("/healthz", timeout=5).is_success
        except httpx2.TransportError:
            return False


class Redis:
    """It keeps nothing, so `stop()` and then `start()` restart it empty."""

    def __init__(self):
        self._program = require_program("redis-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen([self._program, *options], stdout=subprocess.DEVNULL)
        wait_until(self._listens, 60, "Redis")
        return self

    def stop(self):
        stop(self.process)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Postgres:
    """A fresh cluster. `stop()` and then `start()` restart it with its data."""

    def __init__(self):
        debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self._pg_ctl = require_program("pg_ctl", *debian_folders)
        self.port = free_port()
        self.url = f"postgresql://rewardsmith@127.0.0.1:{self.port}/postgres"
        self._folder = tempfile.mkdtemp(prefix="rewardsmith-postgres-")
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._control("initdb", "-o", "-U rewardsmith -A trust -E UTF8 --no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._control("start", "-o", options, "-l", f"{self._folder}/server.log")
        return self

    def stop(self):
        self._control("stop", "-m", "fast")

    def new_database(self):
        """The URL of an empty database in this cluster."""
        import psycopg

        name = f"test_{os.urandom(4).hex()}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _control(self, *arguments):
        command = [self._pg_ctl, "-D", self._folder, "--silent", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True)


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """One embedded stack with workers, shared by the whole run. Leave no job running in it."""
    with Stack(tmp_path_factory.mktemp("stack")) as running:
        yield running


@pytest.fixture(scope="session")
def finished_job(stack):
    """A succeeded job of two rounds of two replayed drafts, as JSON. Do not change it."""
    model = f"replay:{POOLS / 'cartpole-swingup'}"
    job = stack.wait_for(
        stack.submit(model=model, iterations=2, candidates=2, confirm={"seeds": 2})
    )
    assert job["status"] == "succeeded", job["error"]
    return job
