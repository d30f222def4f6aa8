from pathlib import Path

import pytest

from rewardsmith.workers.child.process import Child


@pytest.fixture
def start():
    children = []

    def start(**options):
        env = {"PYTHONPATH": str(Path(__file__).parent)}
        children.append(Child("child_program", env=env, **options))
        return children[-1]

    yield start
    for child in children:
        child.close()
