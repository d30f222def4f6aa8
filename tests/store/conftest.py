"""Each test here runs on SQLite and on PostgreSQL with Redis."""

import pytest

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Job


@pytest.fixture(params=["embedded", "servers"])
def empty_store(request, tmp_path):
    urls = {"database_url": None, "broker_url": None, "artifacts_url": None}
    if request.param == "servers":
        import redis

        urls["database_url"] = request.getfixturevalue("postgres").new_database()
        urls["broker_url"] = request.getfixturevalue("redis").url
        redis.Redis.from_url(urls["broker_url"]).flushdb()
    store = Store(Settings(home=tmp_path / "my home?", lease_seconds=2, **urls))
    yield store
    store.engine.dispose()


@pytest.fixture
def store(empty_store):
    empty_store.migrate()
    return empty_store


@pytest.fixture
def job(store):
    with store.write() as session:
        session.add(row := Job(spec={"env": "cartpole-swingup", "seed": 7}, env={}, task="Swing."))
    return row
