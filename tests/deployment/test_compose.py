"""The compose file, as Compose reads it, and its commands as plain processes."""

import io
import json
import os
import subprocess
import zipfile
from contextlib import ExitStack

import pytest

from rewardsmith.core.graphics import TO_IMPORT, TO_RENDER
from tests.stack import COMMAND, POOLS, ROOT, Stack, require_program, stop, wait_until

SECRETS = {"POSTGRES_PASSWORD": "pg-1", "REDIS_PASSWORD": "redis-1", "REWARDSMITH_TOKEN": "token-1"}


def compose_config(variables):
    command = [require_program("docker-compose"), "--env-file", os.devnull, "--profile", "gpu"]
    command += ["config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def config():
    result = compose_config(SECRETS | {"ANTHROPIC_API_KEY": "key-1", "OPENAI_API_KEY": "key-2"})
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(name):
    result = compose_config(SECRETS | {name: ""})
    assert result.returncode != 0 and name in result.stderr


def test_secrets_and_the_outside_reach_only_the_services_that_need_them(config):
    def holders(text):
        return {name for name, service in config["services"].items() if text in json.dumps(service)}

    assert holders("key-1") == holders("key-2") == {"design"}
    assert holders("token-1") == {"api"}
    assert holders('"outside"') == {"api", "design"}
    assert config["networks"]["inside"]["internal"]
    ports = [port for service in config["services"].values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"]


def test_the_image_installs_the_libraries_that_doctor_asks_for():
    packages = {*TO_IMPORT, *TO_RENDER, "libseccomp2"}
    assert packages <= set((ROOT / "Dockerfile").read_text().split())


def test_the_services_commands_finish_a_job_on_redis_and_postgresql(
    config, redis, postgres, tmp_path
):
    workers = [config["services"][name] for name in ("design", "check", "simulate")]
    shared = {"database_url": postgres.new_database(), "broker_url": redis.url}
    shared["artifacts_url"] = tmp_path / "artifacts"
    with ExitStack() as running:
        # The API's own command would listen beyond loopback. Each service has its own home.
        api = running.enter_context(Stack(tmp_path / "api", workers=False, **shared))

        def healthy(worker):
            probe = worker["healthcheck"]["test"][2:]
            return subprocess.run([*COMMAND, *probe], env=api.env).returncode == 0

        assert not healthy(workers[0])
        for index, worker in enumerate(workers):
            process = Stack(tmp_path / str(index), **shared).spawn(*worker["command"])
            running.callback(stop, process)
        model = f"replay:{POOLS / 'cartpole-swingup'}"
        job = api.wait_for(
            api.submit(model=model, iterations=1, candidates=2, confirm={"seeds": 0})
        )

        assert job["status"] == "succeeded", job["error"]
        export = api.client.get(f"/api/v1/jobs/{job['id']}/export").content
        assert "reward.py" in zipfile.ZipFile(io.BytesIO(export)).namelist()
        assert wait_until(lambda: healthy(workers[0]))
