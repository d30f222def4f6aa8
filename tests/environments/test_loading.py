"""A user's modules import as they do for the user, from inside the confined child."""

from contextlib import closing
from pathlib import Path

import pytest

from rewardsmith.core.schemas.environment import PythonClass, ResolvedEnv
from rewardsmith.envs.bundles import readable_paths
from rewardsmith.workers.child.process import Child
from tests.environments.exports import write

FACTORY = """
from shared import GAIN

def make(num_envs):
    config.SCALES["speed"] *= 0.5
    return [config.SCALES["speed"], GAIN, open("asset.txt").read()]
"""


@pytest.mark.parametrize(
    ("file", "config", "imports", "packages"),
    [
        ("env.py", "config.py", "import config", []),
        ("env.py", "settings/config.py", "from settings import config", []),
        ("tasks/env.py", "config.py", "from .. import config", ["", "tasks/"]),
    ],
    ids=["neighbour", "plain folder", "package"],
)
def test_each_instance_gets_fresh_modules_and_its_files(tmp_path, file, config, imports, packages):
    write(tmp_path / "library", {"shared.py": "GAIN = 3"})
    files = {file: imports + FACTORY, config: "SCALES = {'speed': 1}"}
    files[str(Path(file).with_name("asset.txt"))] = "mesh"
    write(tmp_path / "mine", files | {f"{package}__init__.py": "" for package in packages})
    fields = {"python": f"{tmp_path}/mine/{file}:make", "paths": [f"{tmp_path}/library"]}
    readable = readable_paths(ResolvedEnv(name="mine", python_class=PythonClass(**fields)))

    env = {"PYTHONPATH": str(Path(__file__).parent)}
    with closing(Child("loading_program", readable=readable, env=env)) as child:
        assert child.call("load", fields)[0]["made"] == [[0.5, 3, "mesh"]] * 2
