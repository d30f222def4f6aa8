import pytest
from sqlalchemy import select

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Call, Job, Table
from rewardsmith.prompts.models import retry
from rewardsmith.workers.search.calls import Calls
from tests.models.server import ModelServer


class StoredJob:
    """A job's row, with what a design worker would build on it."""

    def __init__(self, store, spec):
        self.store = store
        self.stop = False
        with store.write() as session:
            session.add(job := Job(spec={"env": "test", **spec}, env={}, task="Reach."))
        self.id = job.id

    def calls(self):
        return Calls(self.store, self.row, lambda: self.stop)

    @property
    def row(self):
        with self.store.read() as session:
            return session.get(Job, self.id)

    def rows(self, table=Call):
        with self.store.read() as session:
            return session.scalars(select(table).filter_by(job_id=self.id)).all()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(retry, "BACKOFF_SECONDS", (0.01,) * 3)
    with ModelServer() as server:
        yield server


@pytest.fixture
def new_job(tmp_path, monkeypatch):
    for provider in ("ANTHROPIC", "OPENAI"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
        monkeypatch.delenv(f"{provider}_BASE_URL", raising=False)

    def new_job(settings=(), **spec):
        defaults = {"home": tmp_path / "home", "allow": [str(tmp_path)]}
        store = Store(Settings(**defaults | dict(settings)))
        Table.metadata.create_all(store.engine)
        return StoredJob(store, spec)

    return new_job
