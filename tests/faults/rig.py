"""A stack of separate processes that a test can break, and a look into its database."""

import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from sqlalchemy import select
from sqlalchemy.orm import undefer

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Job, Worker
from tests.stack import COMMAND, Stack, wait_until

# Short, so that lost work comes back soon, yet long enough for a busy machine's heartbeats.
LEASE_SECONDS = 12


class Rig:
    """The API, and supervisors started with `start_workers`. Every message is sent twice."""

    def __init__(self, folder, variables, **urls):
        self.folder = folder
        self.doubled = folder / "doubled"
        self.api = Stack(folder / "api", workers=False, lease_seconds=LEASE_SECONDS, **urls)
        self.api.env |= variables | {
            "PYTHONPATH": str(Path(__file__).parent / "twice"),
            "DOUBLED_MESSAGES": str(self.doubled),
        }
        self.store = Store(Settings(home=self.api.home, **urls))
        self.supervisors = []
        self._seen = set()

    def __enter__(self):
        self.api.start()
        return self

    def __exit__(self, *_):
        self._look()
        self.api.__exit__()
        for process in self.survivors():
            process.kill()
        for supervisor in self.supervisors:
            supervisor.wait()
        self.store.engine.dispose()

    def start_workers(self, *queues, home):
        arguments = [argument for queue in queues for argument in ("--queue", queue)]
        with self.api.log.open("ab") as log:
            self.supervisors.append(
                subprocess.Popen(
                    [*COMMAND, "worker", *arguments],
                    env=self.api.env | {"REWARDSMITH_HOME": str(home)},
                    stdout=log,
                    stderr=log,
                )
            )

    def rows(self, table, *conditions):
        with self.store.read() as session:
            return session.scalars(select(table).where(*conditions).options(undefer("*"))).all()

    def catch(self, table, *conditions):
        """The rows, the moment there are any. A heat here lasts only a second or so."""
        deadline = time.monotonic() + 300
        while not (found := self.rows(table, *conditions)):
            assert time.monotonic() < deadline, f"never saw it; see {self.api.log}"
            assert not [job.error for job in self.rows(Job, Job.status == "failed")]
            time.sleep(0.03)
        return found

    def worker(self, queue):
        """The live process that serves a queue."""

        def registered():
            pids = {row.pid for row in self.rows(Worker, Worker.queue == queue)}
            self._look()
            return next((process for process in self.survivors() if process.pid in pids), None)

        return wait_until(registered, what=f"a {queue} worker")

    def kill(self, process):
        self._look()
        process.kill()

    @contextmanager
    def api_killed(self):
        self.api.process.kill()
        self.api.process.wait()
        yield
        self.api.start()

    def survivors(self):
        """Those still alive of all the processes that the supervisors ever had."""
        alive = []
        for process in self._seen:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive

    def signal_supervisors(self, *numbers):
        self._look()
        for supervisor, number in zip(self.supervisors, numbers, strict=True):
            supervisor.send_signal(number)

    def _look(self):
        for supervisor in self.supervisors:
            if supervisor.poll() is None:
                parent = psutil.Process(supervisor.pid)
                self._seen |= {parent, *parent.children(recursive=True)}
