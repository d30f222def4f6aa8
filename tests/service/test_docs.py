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
from tests.stack import COMMAND, POOLS, ROOT, TINY_TRAINING, environment, require_program, run_cli

REWARD = "def reward(pole_angle):\n    return pole_angle.cos()\n"
SMALL_JOB = {"env": "cartpole-swingup", "style": "eureka", "iterations": 1, "candidates": 1}
SMALL_JOB |= {"training": TINY_TRAINING, "confirm": {"seeds": 0}}


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    found = re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)
    assert found
    return found


def shell(script, home, folder, **variables):
    """Start a block of the manual, with `rewardsmith` standing for this checkout's."""
    script = f'rewardsmith() {{ {shlex.join(COMMAND)} "$@"; }}\n{script}'
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": folder}
    variables = environment(home, simulators=1) | variables
    return subprocess.Popen(["bash", "-ec", script], env=variables, **options)


def output(process):
    printed, said = process.communicate(timeout=600)
    assert process.returncode == 0, said
    return printed


@pytest.mark.parametrize("text", blocks("jobs", "yaml"), ids=lambda text: text.split()[1])
def test_the_example_jobs_are_accepted(server, text):
    assert server.post("/jobs", **load_yaml(text))["status"] == "queued"


def test_the_example_commands_parse():
    lines = "".join(blocks("cli", "sh") + blocks("deployment", "sh")).splitlines()
    commands = [shlex.split(line.split(">")[0]) for line in lines if line.startswith("rewardsmith")]
    assert len(commands) > 10
    for _, verb, *arguments in commands:
        get_command(app).commands[verb].make_context(verb, arguments)


def test_the_example_compares_two_rewards(stack, tmp_path):
    (tmp_path / "a.py").write_text(REWARD)
    (tmp_path / "b.py").write_text(REWARD.replace("pole_angle.cos()", "-pole_angle.abs()"))
    script = blocks("cli", "sh")[0].replace("franka-reach", "cartpole-swingup")
    printed = output(shell(script.replace("--seeds", "--steps 2000 --seeds"), stack.home, tmp_path))
    assert "b.py: valid" in printed and "on 5 fresh seeds" in printed


def test_the_example_edits_a_candidate_and_adds_rounds(tmp_path):
    home, model = tmp_path / "home", f"replay:{POOLS / 'cartpole-swingup'}"
    (tmp_path / "job.yaml").write_text(json.dumps(SMALL_JOB | {"model": model}))
    job = json.loads(output(shell("rewardsmith run job.yaml --json", home, tmp_path)))
    output(
        shell(blocks("cli", "sh")[1], home, tmp_path, JOB=job["id"], CANDIDATE=job["best"]["id"])
    )
    after = json.loads(run_cli(home, "show", job["id"], "--json").stdout)
    assert (after["status"], after["iterations"], len(after["feedback"])) == ("succeeded", 3, 1)
    edits = [c["parents"] for c in after["candidates"] if c["origin"] == "user"]
    assert edits == [[job["best"]["id"]]]


def test_the_example_answers_a_manual_job(stack, tmp_path):
    (tmp_path / "job.yaml").write_text(json.dumps(SMALL_JOB))
    (tmp_path / "reply.md").write_text(f"```python\n{REWARD}```")
    first, _, rest = blocks("cli", "sh")[2].partition("\n")
    run = shell(first, stack.home, tmp_path)
    job_id = re.match(r"Job (\w+):", run.stderr.readline())[1]
    try:
        stack.wait_for(job_id, ["waiting"])
        (prompt,) = stack.get(f"/jobs/{job_id}/prompts")["items"]
        output(shell(rest, stack.home, tmp_path, JOB=job_id, PROMPT=prompt["id"]))
        assert "pole_angle" in (tmp_path / "prompt.txt").read_text()
        assert "succeeded" in output(run)
    finally:
        stack.post(f"/jobs/{job_id}/cancel")


def test_the_example_writes_private_secrets_and_never_replaces_them(tmp_path):
    require_program("openssl")
    script = blocks("deployment", "sh")[2].partition("docker compose")[0]
    output(shell(script, tmp_path, tmp_path))
    written = (tmp_path / ".env").read_text()
    names = re.findall(r"^(\w+)=[0-9a-f]{48}$", written, re.MULTILINE)
    assert set(names) == set(re.findall(r"\$\{(\w+):\?", (ROOT / "docker-compose.yml").read_text()))
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    shell(script, tmp_path, tmp_path).communicate()
    assert (tmp_path / ".env").read_text() == written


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


def test_the_listed_routes_are_those_that_exist(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    routes = {(m.upper(), path.removeprefix("/api/v1")) for path in paths for m in paths[path]}
    listed = set(re.findall(r"`(GET|POST|DELETE) (/\S+)`", page("api")))
    assert listed == routes


def test_every_listed_page_opens(api):
    job_id = api.submit()
    ids = {"jobs": job_id, "candidates": api.add_candidate(job_id, score=0.5)}
    addresses = re.findall(r"^\| `(/[^`]*)`", page("dashboard"), re.MULTILINE)
    assert len(addresses) >= 5
    for address in addresses:
        path = address.replace("<id>", ids.get(address.split("/")[1], "")).replace("<n>", "1")
        assert api.get(f"http://testserver{path}").status_code == 200, address
