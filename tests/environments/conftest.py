import pytest

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store


@pytest.fixture
def store(tmp_path):
    settings = Settings(home=tmp_path / "home", cache=tmp_path / "cache", allow=[])
    store = Store(settings)
    store.migrate()
    return store
