"""Real preflights and trainings of the catalog's environments, in this process."""

from functools import cache

from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.envs.resolve import built_in


def simulator(name):
    """The simulator's handlers, with this environment open."""
    from rewardsmith.workers.simulator.program import HANDLERS

    env = built_in(name).model_dump(exclude_unset=True)
    HANDLERS["open"]({"env": env, "folder": None, "device": "cpu"}, {})
    return HANDLERS


@cache
def measured(name):
    """The preflight and its recorded states."""
    env = built_in(name)
    request = {"env": env.model_dump(exclude_unset=True), "metric": env.description.metric}
    answer, blobs = simulator(name)["preflight"](request, {})
    return Preflight.model_validate(answer | {"states": f"states/{name}"}), blobs["states"]
