"""Jobs finish through every fault, on the embedded stack and on Redis, PostgreSQL and S3.

Each fault costs a simulator's start, so one run chains them all, and the stacks run side by side.
"""

import io
import itertools
import signal
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import boto3
import pytest
from moto.server import ThreadedMotoServer

from rewardsmith.core.schemas.check import CheckResult
from rewardsmith.core.store.candidates import enter
from rewardsmith.core.store.tables import Call, Candidate, Job, Trial
from tests.faults.rig import Rig
from tests.models.server import Answer, ModelServer
from tests.stack import Postgres, Redis, wait_until

HANGS = """def reward(pole_angle):
    total = pole_angle
    for _ in range(1000):
        for _ in range(1000):
            for _ in range(1000):
                total = total.cos()
    return total
"""
HOARDS = """def reward(pole_angle):
    kept = [torch.ones(20_000_000) for _ in range(50)]
    for _ in range(1000):
        kept = [ones + 1 for ones in kept[:1]] + kept[1:]
    return pole_angle * kept[0][0]
"""


def reward(number):
    """Each number gives a reward that behaves differently."""
    return (
        "def reward(pole_angle, cart_pos):\n"
        f"    return {{'up': pole_angle.cos(), 'near': -{0.1 * 2**number} * cart_pos.abs()}}\n"
    )


class Designer:
    """Answers the model's calls, but leaves the last one of round 2 in flight until told."""

    def __init__(self):
        self.numbers = itertools.count(1)
        self.in_flight, self.go_on = threading.Event(), threading.Event()

    def __call__(self, body):
        number = next(self.numbers)
        if number == 6:
            self.in_flight.set()
            self.go_on.wait(600)
        return Answer(f"Reply {number}.\n```python\n{reward(number)}```")


def bad_rewards_fail_alone(rig, start_workers):
    """They are entered past the validator, which would catch them, to share a heat with two."""
    sound = [reward(1), reward(2)]
    job_id = rig.api.submit(iterations=0, rewards=sound, confirm={"seeds": 0})
    for slot, code in enumerate([*sound, HANGS, HOARDS]):
        enter(rig.store, job_id, "user", 0, slot, CheckResult(valid=True, code=code))
    start_workers()
    assert len(rig.catch(Trial, Trial.status == "training")) == 4

    job = rig.api.wait_for(job_id)
    assert job["status"] == "succeeded", job["error"]
    *neighbours, hung, hoarded = sorted(
        rig.rows(Candidate, Candidate.origin == "user"), key=lambda candidate: candidate.slot
    )
    assert [candidate.status for candidate in neighbours] == ["finished", "finished"]
    assert [(c.status, c.fault) for c in (hung, hoarded)] == [("failed", "reward")] * 2
    assert "did not finish" in hung.error
    assert "memory" in hoarded.error
    return job


def kill_in_mid_training(rig, job_id, victim):
    """Returns the trials that were training on from a checkpoint."""
    resumed = (Trial.job_id == job_id, Trial.status == "training", Trial.checkpoint.is_not(None))
    trials = rig.catch(Trial, *resumed)
    rig.kill(victim())
    return trials


def a_job_survives_everything(rig, designer, model_server, restart_servers):
    job_id = rig.api.submit(
        model="openai:gpt-6-luna",
        style="eureka",
        iterations=2,
        candidates=3,
        training={"steps": 18_000, "envs": 24},
        confirm={"seeds": 2},
    )
    simulator = rig.worker("simulate")
    interrupted = kill_in_mid_training(rig, job_id, lambda: simulator.children()[0])
    with rig.api_killed():
        lost = interrupted[0]
        rig.catch(Trial, Trial.id == lost.id, Trial.steps > lost.steps)
        interrupted += kill_in_mid_training(rig, job_id, lambda: simulator)
        restart_servers()

    assert designer.in_flight.wait(300)
    wait_until(lambda: len(rig.rows(Call, Call.status == "answered")) == 5)
    stored = {call.id: call.reply for call in rig.rows(Call, Call.status == "answered")}
    finished = {c.id: c.score for c in rig.rows(Candidate, Candidate.status == "finished")}
    rig.kill(rig.worker("design"))
    designer.go_on.set()

    job = rig.api.wait_for(job_id)
    assert job["status"] == "succeeded", job["error"]
    assert job["verdict"] and len(job["best"]["confirmed"]["seeds"]) == 2
    # Six calls, and once more the one that was in flight.
    assert len(model_server.requests) == 7
    assert stored.items() < {call.id: call.reply for call in rig.rows(Call)}.items()
    assert finished.items() < {c.id: c.score for c in rig.rows(Candidate)}.items()

    trials = {trial.id: trial for trial in rig.rows(Trial, Trial.job_id == job_id)}
    assert len(trials) == 6 + 2 * 2
    assert {trial.status for trial in trials.values()} <= {"finished", "stopped"}
    for before in interrupted:
        after = trials[before.id]
        assert after.attempt > before.attempt
        assert after.curve[: len(before.curve)] == before.curve
        steps = [point["steps"] for point in after.curve]
        assert steps == sorted(set(steps)), "it went on from its checkpoint, not from the start"
    (row,) = rig.rows(Job, Job.id == job_id)
    assert row.env_steps == sum(trial.steps for trial in trials.values())

    export = rig.api.client.get(f"/api/v1/jobs/{job_id}/export")
    assert {"reward.py", "policy.onnx"} <= {*zipfile.ZipFile(io.BytesIO(export.content)).namelist()}


@contextmanager
def rig_with_model(folder, variables, **urls):
    designer = Designer()
    with ModelServer(designer) as server, Rig(folder, variables | server.environ, **urls) as rig:
        yield rig, designer, server


def break_everything(rig, designer, server, start_workers, restart_servers, signals):
    first = bad_rewards_fail_alone(rig, start_workers)
    a_job_survives_everything(rig, designer, server, restart_servers)
    assert rig.api.get(f"/jobs/{first['id']}")["best"] == first["best"]
    assert {*rig.doubled.read_text().split()} == {"design", "check", "simulate"}
    rig.signal_supervisors(*signals)
    wait_until(lambda: not rig.survivors(), 60, "every process to end")


def break_the_embedded_stack(folder):
    with rig_with_model(folder, {}) as (rig, designer, server):

        def start_workers():
            rig.start_workers(home=rig.api.home)

        break_everything(rig, designer, server, start_workers, lambda: None, [signal.SIGKILL])


@pytest.fixture(scope="module")
def embedded_run(tmp_path_factory):
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(break_the_embedded_stack, tmp_path_factory.mktemp("embedded"))


@pytest.fixture
def s3(monkeypatch):
    """The variables that lead to a loopback object store with the bucket `artifacts`."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    variables = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    boto3.client("s3").create_bucket(Bucket="artifacts")
    yield variables
    server.stop()


@pytest.mark.usefixtures("embedded_run")
def test_redis_postgres_and_s3_with_no_shared_disk(tmp_path, s3):
    with Redis() as redis, Postgres() as postgres:
        urls = {
            "broker_url": redis.url,
            "database_url": postgres.url,
            "artifacts_url": "s3://artifacts/lab",
        }
        with rig_with_model(tmp_path, s3, **urls) as (rig, designer, server):

            def start_workers():
                restart_servers()  # the first job's message is lost before anybody has read it
                rig.start_workers("design", "check", home=tmp_path / "designer")
                rig.start_workers("simulate", home=tmp_path / "simulator")

            def restart_servers():
                for service in (redis, postgres):
                    service.stop()
                time.sleep(2)  # long enough for every heartbeat and poll to meet the outage
                for service in (redis, postgres):
                    service.start()

            signals = [signal.SIGINT, signal.SIGTERM]
            break_everything(rig, designer, server, start_workers, restart_servers, signals)
    assert not [*tmp_path.glob("*/artifacts"), *tmp_path.glob("*/*.db")]


def test_the_embedded_stack(embedded_run):
    embedded_run.result()
