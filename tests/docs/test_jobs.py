"""Job files and YAML examples pass the command line's loader, the schema and the resolver."""

import re
import shutil

import pytest

from rewardsmith.cli.sources import JobSource
from rewardsmith.core.files import load_yaml
from rewardsmith.core.model_names import check_model_name
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.envs.bundles import pack, pack_inline, store_upload
from rewardsmith.envs.language.outline import Outline, read_expression
from rewardsmith.envs.language.source import extract
from rewardsmith.envs.resolve import resolve
from tests.docs.pages import blocks, for_each, links
from tests.stack import ROOT

JOB_FILES = [
    *sorted(ROOT.glob("examples/*.yaml")),
    *sorted(ROOT.glob("examples/*/job.yaml")),
    *sorted(ROOT.glob("benchmarks/recordings/*/job.yaml")),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(Settings(home=tmp_path_factory.mktemp("home")))
    store.migrate()
    return store


def load(source, store):
    """As `rewardsmith run` and the API do, up to the first simulation."""
    store.settings.allow = source.allowed()
    if "model" in source.fields:
        check_model_name(source.fields["model"], store.settings)
    name = source.env.value
    if not isinstance(name, str):
        upload = pack_inline(name, source.env.folder) if isinstance(name, dict) else pack(name)
        name = store_upload(store, upload).id
    description = resolve(name, store).description

    # A class's variables are known only once it runs.
    known = None
    if description:
        known = {*description.variables, "action", "time", "failed"}
        known |= {"dt", *(f"prev_{variable}" for variable in known)}
    metric = source.fields.get("metric", {})
    for formula in filter(None, (metric.get("expr"), metric.get("progress"))):
        names = read_expression(formula)[1]
        assert known is None or names <= known
    for code in filter(None, (*source.fields.get("rewards", ()), source.fields.get("baseline"))):
        Outline(extract(code).code, known)


def holds(whole, part):
    if not isinstance(part, dict):
        return whole == part
    return all(key in whole and holds(whole[key], value) for key, value in part.items())


@for_each("path", JOB_FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_job_file_loads(path, store):
    load(JobSource.read(path), store)


@for_each("block", blocks("yaml", "yml"))
def test_a_yaml_example_is_accepted(block, store, tmp_path):
    """It is a job, a description, or an excerpt of the YAML file that was last linked."""
    data = load_yaml(block.text)
    if data.keys().isdisjoint({"env", "extends", "entities", "python"}):
        linked = [link for link in links(block.before) if link.endswith(".yaml")]
        assert linked, "an excerpt needs a link to its file before it"
        assert holds(load_yaml((block.page.parent / linked[-1]).read_text()), data)
        return

    # The files that it names are the examples', or else the reader's own rewards.
    for name in re.findall(r"(?<![\w/])\w+\.py\b", block.text):
        (tmp_path / name).write_text("def reward(action):\n    return action[:, 0]\n")
    for file in filter(lambda path: path.is_file(), ROOT.glob("examples/*/*")):
        shutil.copy(file, tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    load(JobSource.of(data if "env" in data else {"env": data}, tmp_path), store)
