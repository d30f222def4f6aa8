"""Whole jobs with a hosted model, which is a server on loopback."""

import threading

import pytest

from tests.loop.test_jobs import CALM, UNCONFIRMED, UPRIGHT, candidates, export
from tests.models.server import KEY, Answer, ModelServer
from tests.stack import Stack, wait_until

JOB = {"model": "anthropic:claude-sonnet-5-6", "style": "eureka", "confirm": UNCONFIRMED}


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def hosted(server, tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("hosted"))
    stack.env |= server.environ
    with stack:
        yield stack


def test_a_reply_trains_while_another_is_still_being_written(server, hosted):
    may_end = threading.Event()
    server.script = [Answer(text=UPRIGHT), Answer(text=CALM, before_end=may_end.wait)]
    job_id = hosted.submit(**JOB, iterations=1, candidates=2)
    try:
        wait_until(lambda: any(c["steps"] for c in candidates(hosted, job_id)))
        assert len(candidates(hosted, job_id)) == 1
    finally:
        may_end.set()
    job = hosted.wait_for(job_id)
    assert job["status"] == "succeeded"
    assert job["usage"]["output_tokens"] == 100 and job["usage"]["usd"] > 0


def test_a_key_that_stops_working_fails_the_job_and_keeps_its_best(server, hosted):
    server.script = [Answer(text=UPRIGHT), Answer(status=401)]
    job = hosted.wait_for(hosted.submit(**JOB, iterations=2, candidates=1))
    assert (job["status"], job["fault"]) == ("failed", "provider")
    assert "ANTHROPIC_API_KEY" in job["error"] and job["best"]["code"].strip() == UPRIGHT.strip()
    archive = export(hosted, job["id"])
    written = [hosted.log.read_bytes(), *map(archive.read, archive.namelist())]
    assert not any(KEY.encode() in content for content in written)


def test_the_money_ends_the_search_before_it_is_overspent(server, hosted):
    server.script = []
    server.respond = lambda body: Answer(text=UPRIGHT, output_tokens=body["max_tokens"])
    job = hosted.wait_for(hosted.submit(**JOB, iterations=50, candidates=1, budget={"usd": 0.5}))
    assert (job["status"], job["stop_reason"]) == ("succeeded", "model_budget")
    assert 0.25 < job["usage"]["usd"] <= 0.5 and job["best"]
