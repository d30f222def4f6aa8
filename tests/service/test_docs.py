"""The manual's examples run, and its tables leave nothing out."""

import json
import os
import re
import shlex
import subprocess

import pytest
from typer.main import get_command

from rewardsmith.cli.main import app
from rewardsmith.core.files import load_yaml
from rewardsmith.core.schemas.job import JobSpec, Training
from rewardsmith.core.settings import Settings
from tests.stack import ROOT, require_program


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    found = re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("text", blocks("jobs", "yaml"), ids=lambda text: text.split()[1])
def test_the_example_jobs_are_accepted(server, text):
    assert server.post("/jobs", **load_yaml(text))["status"] == "queued"


def test_the_example_commands_parse():
    lines = "".join(blocks("cli", "sh") + blocks("deployment", "sh")).splitlines()
    commands = [shlex.split(line.split(">")[0]) for line in lines if line.startswith("rewardsmith")]
    assert len(commands) > 10
    for _, verb, *arguments in commands:
        get_command(app).commands[verb].make_context(verb, arguments)


def test_the_api_example_downloads_a_reward(stack, tmp_path):
    require_program("curl")
    variables = {"PATH": os.environ["PATH"], "URL": stack.url, "TOKEN": stack.token}
    script = blocks("api", "sh")[0]
    subprocess.run(["bash", "-ec", script], env=variables, cwd=tmp_path, check=True, timeout=600)
    assert "def total_reward" in (tmp_path / "reward.py").read_text()


def test_the_example_problem_is_what_the_server_says(server):
    job = {"env": "franka-reach", "budget": {"usd": -1}}
    problem = server.client.post("/api/v1/jobs", json=job).json()
    # Python 3.13 renamed the status.
    assert problem | {"title": "Unprocessable Entity"} == json.loads(blocks("api", "json")[0])


def test_every_field_verb_and_setting_is_listed():
    verbs = get_command(app).commands
    settings = [name for name in Settings.model_fields if name != "only_job"]
    expected = {
        ("jobs",): [f"`{name}`" for name in [*JobSpec.model_fields, *Training.model_fields]],
        ("cli",): [f"| `{name}" for name in [*verbs, *(f"env {v}" for v in verbs["env"].commands)]],
        ("deployment", "models"): [f"{name.upper()}`" for name in settings],
    }
    for pages, names in expected.items():
        text = "".join(map(page, pages))
        assert [name for name in names if name not in text] == []


def test_every_listed_route_exists(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    routes = {(m.upper(), path.removeprefix("/api/v1")) for path in paths for m in paths[path]}
    listed = set(re.findall(r"`(GET|POST|DELETE) (/\S+)`", page("api")))
    assert len(listed) > 20 and listed <= routes
