import os
import signal

import pytest

from rewardsmith.core.settings import Settings
from rewardsmith.workers.simulator import caches

pytest_plugins = ["tests.stack"]

# A shell starts a background command with Ctrl-C ignored, which the verbs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Spinning threads starve the stacks that tests run beside them.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# Scenes built in this process share the simulators' compiled kernels.
os.environ.update(caches.variables(caches.shared(Settings())))


@pytest.fixture(scope="session")
def scene_of():
    """Builds a built-in environment, with overrides, at a size. Each is built once."""
    from rewardsmith.core.schemas.environment import Description
    from rewardsmith.envs.described.environment import DescribedEnvironment
    from rewardsmith.envs.opening import start_genesis
    from rewardsmith.envs.resolve import built_in

    start_genesis()
    built = {}

    def build(name, num_envs, **overrides):
        key = name, num_envs, repr(overrides)
        if key not in built:
            fields = built_in(name).description.model_dump(exclude_unset=True)
            variables = fields["variables"] | overrides.pop("variables", {})
            description = Description.model_validate(fields | overrides | {"variables": variables})
            built[key] = DescribedEnvironment(description, None, num_envs)
        return built[key]

    return build
