"""The stack that a verb starts for itself when no server is running."""

import json
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Job
from tests.stack import (
    COMMAND,
    POOLS,
    TINY_TRAINING,
    TOKEN,
    Stack,
    environment,
    free_port,
    run_cli,
    wait_until,
)


def write_job(folder, **fields):
    job = {"env": "cartpole-swingup", "iterations": 1, "candidates": 1, "training": TINY_TRAINING}
    (folder / "job.json").write_text(json.dumps(job | fields))
    return folder / "job.json"


def stored(home, job_id):
    with Store(Settings(home=home, database_url=None)).read() as session:
        return session.get_one(Job, job_id)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def test_run_finishes_its_own_job_and_leaves_an_unfinished_one_alone(tmp_path):
    home = tmp_path / "home"
    with Stack(home, workers=False) as earlier:
        other = earlier.submit(model="manual")
    (tmp_path / "queue.py").write_text("raise SystemExit('the working folder was imported')")
    job = write_job(tmp_path, model=f"replay:{POOLS / 'cartpole-swingup'}", confirm={"seeds": 0})

    result = run_cli(home, "run", job, "--json", cwd=tmp_path, simulators=1)

    assert result.returncode == 0, result.stderr
    job = json.loads(result.stdout)
    assert job["status"] == "succeeded"
    assert (tmp_path / "exports" / job["id"] / "reward.py").is_file()
    assert "round 1 of 1" in result.stderr
    assert TOKEN not in result.stderr and "\x1b" not in result.stderr
    assert (stored(home, other).status, stored(home, other).attempt) == ("queued", 0)
    assert not list(home.glob("stacks/*"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_a_stopped_run_leaves_no_process(tmp_path, stop):
    command = [*COMMAND, "run", write_job(tmp_path, model="manual")]
    variables = environment(tmp_path, simulators=1)
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as run:
        job_id = run.stderr.readline().split()[1].rstrip(":")
        next(line for line in run.stderr if "preflight" in line)
        family = psutil.Process(run.pid).children
        # The API, the supervisor, its four workers and their two confined children.
        processes = wait_until(lambda: len(found := family(recursive=True)) >= 8 and found)
        run.send_signal(stop)
        assert "Traceback" not in run.stderr.read()
    wait_until(lambda: not alive(processes), 60, "the stack to end")
    if stop == signal.SIGINT:
        assert (run.returncode, stored(tmp_path, job_id).status) == (130, "cancelled")
    else:
        watched = run_cli(tmp_path, "watch", job_id)
        assert f"rewardsmith resume {job_id}" in watched.stderr
    assert not list(tmp_path.glob("stacks/*"))


def test_an_unknown_environment_gives_one_line_and_status_2(tmp_path):
    result = run_cli(tmp_path, "run", write_job(tmp_path, env="franka-reech"), simulators=1)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert "the nearest is 'franka-reach'" in line


def test_a_stack_that_cannot_start_gives_its_cause(tmp_path):
    url = f"postgresql://lab:secret-password@127.0.0.1:{free_port()}/lab"
    result = run_cli(tmp_path, "jobs", database_url=url)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "cannot open the database" in line and "secret-password" not in line
