"""Which database a URL opens."""

import pytest

from rewardsmith.core.errors import InputError
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
def test_postgresql_opens_with_psycopg_under_each_of_its_names(postgres, tmp_path, scheme):
    url = postgres.new_database().replace("postgresql", scheme, 1)
    store = Store(Settings(home=tmp_path, database_url=url))
    store.migrate()
    assert store.is_current() and store.engine.driver == "psycopg"
    store.engine.dispose()


@pytest.mark.parametrize(
    "url",
    [
        "top-secret",
        "postgresql://lab:top-secret/lab",
        "mysql://lab:top-secret@127.0.0.1/lab",
        "postgresql+psycopg2://lab:top-secret@127.0.0.1/lab",
        "sqlite://",
        "sqlite:///:memory:",
    ],
)
def test_a_url_that_cannot_hold_the_state_is_refused_unquoted(tmp_path, url):
    with pytest.raises(InputError, match="REWARDSMITH_DATABASE_URL") as refusal:
        Store(Settings(home=tmp_path, database_url=url))
    assert "top-secret" not in str(refusal.value)
