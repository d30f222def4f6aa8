"""The verbs against a `serve` that they find running on their home."""

import json
from pathlib import Path

import pytest

from tests.stack import TINY_TRAINING, run_cli, wait_until

REWARD = "def reward(pole_angle):\n    return pole_angle.cos()\n"
REPLY_WITH_A_TYPO = "Here it is.\n\n```python\n" + REWARD.replace(".cos", ".cos() + pol") + "```\n"


@pytest.fixture
def cli(stack, tmp_path):
    def call(*arguments, status=0, **options):
        result = run_cli(stack.home, *arguments, cwd=tmp_path, **options)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        assert result.stdout or "--json" not in arguments, result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return call


def test_check_counts_lines_in_the_file_as_given(cli, tmp_path):
    (tmp_path / "good.py").write_text(REWARD)
    (tmp_path / "reply.md").write_text(REPLY_WITH_A_TYPO)
    good, bad = cli("check", "good.py", "reply.md", "--env", "cartpole-swingup", "--json", status=1)
    assert (good["file"], good["valid"], bad["valid"]) == ("good.py", True, False)
    assert (bad["findings"][0]["level"], bad["findings"][0]["line"]) == ("error", 5)
    assert cli("check", "good.py") == "good.py: valid\n"


def test_text_that_the_terminal_cannot_encode_is_escaped(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "θ.py").write_text(REWARD)
    assert cli("check", "θ.py") == "\\u03b8.py: valid\n"


def test_env_show_gives_the_measured_variables(cli):
    assert "pole_angle" in cli("env", "show", "cartpole-swingup")


def test_a_finished_job_is_listed_shown_and_exported(cli, finished_job, tmp_path):
    job_id, best = finished_job["id"], finished_job["best"]
    assert job_id in cli("jobs")
    shown = cli("watch", job_id)
    assert best["code"].rstrip() in shown and f"Verdict: {finished_job['verdict']}" in shown
    assert "(recorded replies)" in shown
    assert cli("show", job_id, "--candidate", best["id"]).strip() == best["code"].strip()
    files = cli("export", job_id, "--out", "saved", "--json")["files"]
    assert {"reward.py", "report.html"} <= set(files)
    assert all((tmp_path / "saved" / name).is_file() for name in files)
    cli("export", job_id, "--out", "saved")
    (tmp_path / "reward.py").write_text("mine")
    cli("export", job_id, "--out", ".", status=2)
    assert (tmp_path / "reward.py").read_text() == "mine"
    assert cli("export", job_id, "--candidate", best["id"]).strip().endswith(f"-{best['id']}")


def test_a_manual_job_is_steered_from_the_command_line(cli, stack, tmp_path):
    job = {"env": "cartpole-swingup", "model": "manual", "style": "eureka", "iterations": 1}
    job |= {"candidates": 1, "training": TINY_TRAINING, "confirm": {"seeds": 0}}
    (tmp_path / "job.json").write_text(json.dumps(job))
    job_id = cli("run", "job.json", "--detach").strip()
    assert stack.wait_for(job_id, ["waiting"])["status"] == "waiting"
    (prompt,) = cli("prompts", job_id, "--json")
    assert "pole_angle" in cli("prompts", job_id, prompt["id"])

    cli("feedback", job_id, "Keep the cart centred.")
    edited = REWARD.replace("pole_angle.cos()", "-pole_angle.abs()")
    mine = cli("submit", job_id, "-", input=edited).strip()
    wait_until(lambda: stack.get(f"/candidates/{mine}")["status"] != "queued")
    assert cli("cancel", job_id, "--json")["status"] == "cancelled"
    cli("reply", job_id, prompt["id"], "-", input=f"```python\n{REWARD}```")

    job = cli("resume", job_id, "--json")
    assert job["status"] == "succeeded" and Path(job["export"], "reward.py").is_file()
    assert [feedback["text"] for feedback in job["feedback"]] == ["Keep the cart centred."]
    trained = {c["origin"] for c in job["candidates"] if c["steps"]}
    assert trained >= {"user", "model"}
    cli("delete", job_id)
    cli("show", job_id, status=2)


def test_evaluate_names_each_file_in_its_result(cli, tmp_path):
    (tmp_path / "good.py").write_text(REWARD)
    (tmp_path / "twin.py").write_text(f"# The same.\n{REWARD}")
    options = ("--env", "cartpole-swingup", "--steps", 2000, "--seeds", 0, "--json")
    job = cli("evaluate", "good.py", "twin.py", *options)
    statuses = {c["file"]: c["status"] for c in job["candidates"] if c["origin"] == "user"}
    assert statuses == {"good.py": "finished", "twin.py": "duplicate"}


def test_evaluate_names_the_file_and_line_of_an_invalid_reward(stack, tmp_path):
    (tmp_path / "bad.md").write_text(REPLY_WITH_A_TYPO)
    options = ("--env", "cartpole-swingup", "--steps", 2000)
    result = run_cli(stack.home, "evaluate", "bad.md", *options, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: bad.md, line 5: ")


def test_a_round_in_which_every_candidate_fails_ends_with_its_cause(stack, tmp_path):
    (tmp_path / "replies").mkdir()
    (tmp_path / "replies/0.md").write_text(REPLY_WITH_A_TYPO)
    job = {"env": "cartpole-swingup", "model": "replay:replies", "candidates": 1}
    (tmp_path / "job.json").write_text(json.dumps(job | {"training": TINY_TRAINING}))
    result = run_cli(stack.home, "run", tmp_path / "job.json", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: ")
    assert "'pol'" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_a_named_server_gets_the_token_of_its_link_or_says_that_it_is_wrong(stack, tmp_path):
    link = f"{stack.url}/?token={stack.token}"
    assert "franka-reach" in run_cli(tmp_path, "env", "list", "--server", link, token="").stdout
    refused = run_cli(tmp_path, "jobs", "--server", stack.url, token="another")
    assert (refused.returncode, "REWARDSMITH_TOKEN" in refused.stderr) == (2, True)
