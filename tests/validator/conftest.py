import pytest

from rewardsmith.core.schemas.check import CheckRequest
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.workers.validator.validator import Validator
from tests.validator.measured import measured


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(Settings(home=tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="module")
def validator(store):
    validator = Validator(store)
    yield validator
    validator.close()


@pytest.fixture(scope="module")
def check(validator, store):
    """Checks a text against a catalog environment, whose preflight may be changed."""

    def check(text, env="franka-reach", **changes):
        preflight, states = measured(env)
        if not store.artifacts.exists(preflight.states):
            store.artifacts.write(preflight.states, states)
        request = CheckRequest(text=text, preflight=preflight.model_copy(update=changes))
        return validator.check(request)

    return check
