"""Whole jobs on the shared embedded stack: steering, endings and the export."""

import io
import json
import zipfile

import pytest
import yaml

from rewardsmith.core.schemas.job import JobSpec, Metric
from rewardsmith.envs.resolve import built_in
from rewardsmith.workers.search.preflight import given_metric
from tests.stack import run_cli, wait_until

UPRIGHT = "def reward(pole_angle):\n    return {'up': pole_angle.cos()}\n"
CENTRED = "def reward(pole_angle, cart_pos):\n    return pole_angle.cos() - cart_pos.abs()\n"
CALM = "def reward(pole_angle, pole_vel):\n    return pole_angle.cos() - 0.1 * pole_vel.abs()\n"
MISSPELT = "# Mine.\n\ndef reward(pole_angel):\n    return pole_angel.cos()\n"
ENDLESS = {"steps": 10**9, "envs": 24}
UNCONFIRMED = {"seeds": 0}


def recording(folder, *replies):
    for number, reply in enumerate(replies):
        (folder / f"{number}.py").write_text(reply)
    return f"replay:{folder}"


def candidates(stack, job_id):
    listed = stack.get(f"/jobs/{job_id}/candidates")["items"]
    return [candidate for candidate in listed if candidate["origin"] != "baseline"]


def seeds(side):
    return {entry["seed"] for entry in side["confirmed"]["seeds"]}


def export(stack, job_id):
    response = stack.client.get(f"/api/v1/jobs/{job_id}/export")
    assert response.is_success, response.text
    return zipfile.ZipFile(io.BytesIO(response.content))


def answer(stack, job_id, text):
    assert stack.wait_for(job_id, ["waiting"])["status"] == "waiting"
    (prompt,) = stack.get(f"/jobs/{job_id}/prompts")["items"]
    stack.post(f"/jobs/{job_id}/prompts/{prompt['id']}/reply", text=text)
    return prompt


def test_a_new_task_is_never_scored_by_the_old_metric():
    env = built_in("cartpole-swingup")
    own = env.description

    def metric_for(**fields):
        return given_metric(JobSpec(env=env.name, **fields), env)

    assert metric_for() == metric_for(task=f" {own.task.upper()}\n") == own.metric
    assert metric_for(task="Spin the pole.") is None
    assert metric_for(task="Spin the pole.", metric="pole_vel") == Metric(expr="pole_vel")


def test_a_manual_job_waits_uncharged_takes_a_submission_and_resumes_on_fresh_seeds(stack):
    job_id = stack.submit(
        model="manual", style="eureka", iterations=1, candidates=1, confirm={"seeds": 2}
    )
    charged = stack.wait_for(job_id, ["waiting"])["usage"]["seconds"]
    stack.post(f"/jobs/{job_id}/feedback", text="Keep the cart near the middle.")
    assert stack.get(f"/jobs/{job_id}")["usage"]["seconds"] == charged
    stack.post(f"/jobs/{job_id}/candidates", code=CALM)
    wait_until(lambda: candidates(stack, job_id)[0]["status"] == "finished")
    answer(stack, job_id, UPRIGHT)
    first = stack.wait_for(job_id)
    assert (first["status"], first["stop_reason"]) == ("succeeded", "completed")
    assert seeds(first["best"]) == seeds(first["baseline"])
    assert len(seeds(first["best"]) - {0}) == 2
    assert first["baseline"]["kind"] == "reference"
    assert charged < first["usage"]["search_seconds"] < first["usage"]["seconds"]

    resumed = stack.post(f"/jobs/{job_id}/resume", iterations=1)
    assert (resumed["verdict"], resumed["best"]["confirmed"]) == (None, None)
    assert "Keep the cart near the middle." in json.dumps(answer(stack, job_id, CENTRED))
    second = stack.wait_for(job_id)
    assert [candidate["status"] for candidate in candidates(stack, job_id)] == ["finished"] * 3
    assert second["best"]["score"] >= first["best"]["score"]
    assert seeds(second["best"]).isdisjoint(seeds(first["best"]))
    provenance = json.loads(export(stack, job_id).read("provenance.json"))
    assert provenance["confirmed"] == second["best"]["confirmed"]


def test_a_drafted_metric_is_frozen_and_is_the_baseline(stack):
    job_id = stack.submit(
        task="Hold the cart at rest, with the pole hanging.",
        model="manual",
        style="eureka",
        iterations=1,
        candidates=1,
        confirm={"seeds": 1},
    )
    answer(stack, job_id, "```yaml\nexpr: cart_vel.abs() < 0.05\n```")
    answer(stack, job_id, UPRIGHT)
    job = stack.wait_for(job_id)
    assert (job["status"], job["verdict"]) == ("succeeded", None)
    assert job["baseline"]["kind"] == "metric"
    assert job["baseline"]["confirmed"]
    notes = " ".join(job["notes"])
    assert "drafted" in notes
    assert "Nothing learned" in notes  # doing nothing cannot be beaten at this
    exported = yaml.safe_load(export(stack, job_id).read("job.yaml"))
    assert exported["metric"]["expr"] == "cart_vel.abs() < 0.05"


@pytest.mark.parametrize("field", ["baseline", "rewards"])
def test_a_users_invalid_reward_is_named_with_its_line(stack, field):
    given = {"baseline": MISSPELT, "rewards": [UPRIGHT, MISSPELT]}[field]
    job = stack.wait_for(stack.submit(model="manual", **{field: given}))
    assert (job["status"], job["fault"]) == ("failed", "input")
    assert job["error"].startswith({"baseline": "baseline", "rewards": "rewards.1"}[field])
    assert "line 3" in job["error"]
    assert "pole_angle" in job["error"]
    assert job["usage"]["env_steps"] == 0


def test_a_first_round_in_which_all_fail_fails_the_job(stack, tmp_path):
    job = stack.wait_for(stack.submit(model=recording(tmp_path, *[MISSPELT] * 6), candidates=2))
    assert (job["status"], job["stop_reason"]) == ("failed", "round_failed")
    assert "pole_angel" in job["error"]
    assert "\n" not in job["error"]
    assert len(candidates(stack, job["id"])) == 2


@pytest.mark.parametrize(
    ("replies", "reason"), [([UPRIGHT, MISSPELT], "round_failed"), ([UPRIGHT], "out_of_replies")]
)
def test_a_search_that_ends_early_keeps_its_best(stack, tmp_path, replies, reason):
    model = recording(tmp_path, *replies)
    job = stack.wait_for(stack.submit(model=model, candidates=1, confirm=UNCONFIRMED))
    assert (job["status"], job["stop_reason"]) == ("succeeded", reason)
    assert job["best"]["code"].strip() == UPRIGHT.strip()
    assert "replayed" in " ".join(job["notes"])


def test_the_time_budget_and_a_cancel_end_training_and_a_resume_takes_it_up(stack):
    job_id = stack.submit(
        iterations=0, rewards=[UPRIGHT], training=ENDLESS, budget={"minutes": 0.02}
    )
    job = stack.wait_for(job_id)
    assert (job["status"], job["stop_reason"], job["best"]) == ("failed", "time_budget", None)

    stack.post(f"/jobs/{job_id}/resume", budget={"minutes": 60})
    wait_until(lambda: [c["status"] for c in candidates(stack, job_id)] == ["training"])
    assert stack.post(f"/jobs/{job_id}/cancel")["status"] == "cancelled"
    # The stack's only simulator is free again.
    after = stack.wait_for(stack.submit(iterations=0, confirm={"seeds": 1}))
    assert (after["status"], after["best"]) == ("succeeded", None)
    assert after["baseline"]["confirmed"]
    assert [candidate["status"] for candidate in candidates(stack, job_id)] == ["stopped"]


def test_the_export_holds_the_result_and_runs_again(stack, finished_job, tmp_path):
    archive = export(stack, finished_job["id"])
    provenance = json.loads(archive.read("provenance.json"))
    confirmed = finished_job["best"]["confirmed"]
    assert provenance["verdict"] == finished_job["verdict"]
    assert provenance["policy"]["from"] == "confirm"
    assert provenance["policy"]["score"] == max(seed["score"] for seed in confirmed["seeds"])
    assert len([name for name in archive.namelist() if "tfevents" in name]) == 1 + 2

    archive.extractall(tmp_path)
    arguments = ("run", tmp_path / "job.yaml", "--server", stack.url, "--json")
    again = run_cli(tmp_path / "home", *arguments, cwd=tmp_path)
    assert again.returncode == 0, again.stderr
    repeated = json.loads(again.stdout)
    assert repeated["baseline"]["kind"] == "reference"
    assert seeds(repeated["best"]) == seeds(finished_job["best"])
    codes = [
        sorted(stack.get(f"/candidates/{c['id']}")["code"] for c in candidates(stack, job["id"]))
        for job in (finished_job, repeated)
    ]
    assert codes[0] == codes[1]
