"""The stack that a verb starts for itself when no server is running."""

import json
import signal
import subprocess
from contextlib import suppress

import psutil

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Job
from rewardsmith.envs.resolve import built_in
from tests.stack import (
    COMMAND,
    POOLS,
    TINY_TRAINING,
    TOKEN,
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


def queue_a_job(home):
    store = Store(Settings(home=home, database_url=None))
    store.migrate()
    env = built_in("cartpole-swingup").model_dump(mode="json", exclude_unset=True)
    with store.write() as session:
        session.add(job := Job(spec={"env": env["name"], "model": "manual"}, env=env, task="Wait."))
    return job.id


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def test_run_finishes_its_own_job_and_leaves_an_unfinished_one_alone(tmp_path):
    home = tmp_path / "home"
    other = queue_a_job(home)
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


def interrupt(home, stop, *arguments, after):
    """Signal a verb once it has said `after` and its stack is up. Gives its status and words."""
    options = {"env": environment(home, simulators=1), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *arguments], **options) as verb:
        said = ""
        while after not in said:
            said += (line := verb.stderr.readline())
            assert line, said
        family = psutil.Process(verb.pid).children
        # The API, the supervisor, its four workers and their two confined children.
        processes = wait_until(lambda: len(found := family(recursive=True)) >= 8 and found)
        verb.send_signal(stop)
        assert "Traceback" not in verb.stderr.read()
    wait_until(lambda: not alive(processes), 60, "the stack to end")
    return verb.returncode, said


def test_neither_ctrl_c_in_run_nor_a_killed_resume_leaves_a_process(tmp_path):
    job = write_job(tmp_path, model="manual")
    status, said = interrupt(tmp_path, signal.SIGINT, "run", job, after="preflight")
    job_id = said.split()[1].rstrip(":")
    assert (status, stored(tmp_path, job_id).status) == (130, "cancelled")
    assert not list(tmp_path.glob("stacks/*"))

    interrupt(tmp_path, signal.SIGKILL, "resume", job_id, "--iterations", "1", after="preflight")
    assert stored(tmp_path, job_id).spec["iterations"] == 2
    assert f"rewardsmith resume {job_id}" in run_cli(tmp_path, "watch", job_id).stderr
    assert run_cli(tmp_path, "cancel", job_id).stdout == f"Job {job_id}: cancelled\n"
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
