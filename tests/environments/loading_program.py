"""A child that calls a user's factory twice, as two scenes would."""

from rewardsmith.core.schemas.environment import PythonClass
from rewardsmith.envs.adapter.loading import blamed_on, load_factory


def load(payload, blobs):
    python_class = PythonClass(**payload)
    with blamed_on(python_class):
        return {"made": [load_factory(python_class)(2) for _ in range(2)]}, {}


HANDLERS = {"load": load}
