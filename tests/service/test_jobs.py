import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import event

from rewardsmith.core.store.tables import Job, Trial, Worker
from rewardsmith.service.traffic import MAX_BODY_BYTES

JOB = {"env": "cartpole-swingup"}
AS_JSON = {"Content-Type": "application/json"}


def all_items(api, path, limit):
    items, cursor = [], ""
    while cursor is not None:
        page = api.get(path, params={"limit": limit, "cursor": cursor}).json()
        assert len(page["items"]) <= limit
        items, cursor = items + page["items"], page["next_cursor"]
    return items


def test_a_submitted_job_is_found_at_its_location_with_only_the_given_fields(api):
    response = api.post("/jobs", json=JOB | {"training": {"steps": 5}})
    assert response.status_code == 202
    job = api.get("http://testserver" + response.headers["Location"]).json()
    assert job["spec"] == JOB | {"training": {"steps": 5}}
    assert (job["status"], job["best"], job["verdict"]) == ("queued", None, None)
    assert job["task"].startswith("Swing the pole")
    assert job["usage"]["env_steps"] == 0


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"iteration": 2}, "", "the nearest is 'iterations'"),
        ({"budget": {"usd": -1}}, "budget.usd", "greater than or equal to 0"),
        ({"env": "cartpol"}, "env", "the nearest is 'cartpole-swingup'"),
        ({"env": {"name": "x"}}, "env", "entities"),
        ({"env": {"python": "/srv/lab/env.py:make"}}, "env", "REWARDSMITH_ALLOW"),
        ({"env": {"extends": "cartpole-swingup", "about": "\ud800"}}, "env", ""),
        ({"model": "replay:/srv/replies"}, "model", "REWARDSMITH_ALLOW"),
        ({"model": "antropic:x"}, "model", "the nearest is 'anthropic'"),
        ({"task": "a\0b"}, "task", ""),
        ({"task": "\ud800"}, "task", ""),
        ({"\ud800": 1}, "", ""),
        ({"rewards": ["#" * 100_001]}, "rewards.0", "100000"),
        ({"seed": float("nan")}, "seed", ""),
    ],
)
def test_a_bad_job_is_refused_with_the_field_and_the_cause(api, change, field, words):
    response = api.post("/jobs", content=json.dumps(JOB | change), headers=AS_JSON)
    assert response.status_code == 422
    assert response.headers["Content-Type"] == "application/problem+json"
    problem = response.json()
    assert problem["errors"][0]["field"] == field
    assert words in problem["detail"]
    assert len(response.content) < 5000


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        (b'{"env": ', AS_JSON, 400),
        (b"[" * 100_000, AS_JSON, 400),
        (b"env: cartpole-swingup", {}, 415),
        (b" " * (MAX_BODY_BYTES + 1), AS_JSON, 413),
    ],
    ids=["cut", "deep", "yaml", "huge"],
)
def test_a_bad_body_gets_a_problem_document(api, content, headers, status):
    response = api.post("/jobs", content=content, headers=headers)
    assert (response.status_code, response.json()["status"]) == (status, status)


def test_a_body_of_undeclared_length_is_limited_too(api):
    chunks = (b" " * 2**20 for _ in range(MAX_BODY_BYTES // 2**20 + 1))
    assert api.post("/jobs", content=chunks, headers=AS_JSON).status_code == 413


@pytest.mark.parametrize(
    "path",
    [
        "/jobs/nope",
        "/jobs/a%00b/events",
        "/jobs/x/candidates",
        "/jobs/x/prompts",
        "/candidates/x",
        "/nothing",
    ],
)
def test_what_does_not_exist_is_a_404_problem(api, path):
    assert api.get(path).json()["status"] == 404


def test_concurrent_submissions_with_one_key_make_one_job(api):
    headers = {"Idempotency-Key": secrets.token_hex()}
    before = len(all_items(api, "/jobs", 1000))
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: api.post("/jobs", json=JOB, headers=headers), range(8)))
    assert {response.status_code for response in responses} == {202}
    assert len({response.json()["id"] for response in responses}) == 1
    assert len(all_items(api, "/jobs", 1000)) == before + 1


def test_a_key_matches_the_body_as_it_was_first_sent(api):
    headers = {"Idempotency-Key": secrets.token_hex()}
    job_id = api.post("/jobs", json=JOB, headers=headers).json()["id"]
    api.post(f"/jobs/{job_id}/cancel")
    assert api.post(f"/jobs/{job_id}/resume", json={"iterations": 1}).is_success
    assert api.post("/jobs", json=JOB, headers=headers).json()["id"] == job_id
    other = api.post("/jobs", json=JOB | {"seed": 1}, headers=headers)
    assert other.status_code == 422
    assert job_id in other.json()["detail"]


def test_pages_give_each_row_once_even_when_times_tie(api):
    job_id = api.submit()
    ids = [api.add_candidate(job_id, slot, created_at=1.7e9 + slot // 3 / 7) for slot in range(8)]
    listed = all_items(api, f"/jobs/{job_id}/candidates", 2)
    assert sorted(item["id"] for item in listed) == sorted(ids)
    assert [item["slot"] // 3 for item in listed] == [slot // 3 for slot in range(8)]


def test_a_new_job_does_not_shift_the_next_page(api):
    oldest, newer = api.submit(), api.submit()
    page = api.get("/jobs", params={"limit": 1}).json()
    api.submit()
    following = api.get("/jobs", params={"limit": 1, "cursor": page["next_cursor"]}).json()
    assert [page["items"][0]["id"], following["items"][0]["id"]] == [newer, oldest]


def test_a_job_shows_its_best_and_its_baseline(api):
    job_id = api.submit()
    confirmed = {"mean": 0.5, "std": 0.1, "seeds": [{"seed": 1, "score": 0.5}]}
    best = api.add_candidate(job_id, score=0.75, confirmed=confirmed)
    baseline = api.add_candidate(job_id, origin="baseline", iteration=0)
    api.change(job_id, best_id=best, baseline_id=baseline, baseline_kind="reference")
    for job in (api.get(f"/jobs/{job_id}").json(), api.get("/jobs").json()["items"][0]):
        assert (job["best"]["score"], job["best"]["confirmed"]) == (0.75, confirmed)
        assert (job["baseline"]["kind"], job["baseline"]["confirmed"]) == ("reference", None)


@pytest.mark.parametrize("resolved", [None, "openai:resolved"])
def test_a_listed_job_agrees_with_its_detail(api, resolved):
    job_id = api.submit(model="manual")
    api.change(job_id, model=resolved, notes=["Ünïcode"], cancel_requested=True, env_steps=2**40)
    listed = api.get("/jobs").json()["items"][0]
    assert (listed["env"], listed["model"]) == ("cartpole-swingup", resolved or "manual")
    assert listed.items() <= api.get(f"/jobs/{job_id}").json().items()


def test_a_listed_candidate_agrees_with_its_detail(api):
    job_id = api.submit()
    confirmed = {"mean": 0.5, "std": None, "seeds": [{"seed": 1, "score": 0.5}]}
    candidate = api.add_candidate(job_id, parents=["a"], steps=2**40, confirmed=confirmed)
    (listed,) = api.get(f"/jobs/{job_id}/candidates").json()["items"]
    assert listed.items() <= api.get(f"/candidates/{candidate}").json().items()


def test_a_page_holds_one_connection_at_a_time(api):
    """Pages that each waited for a second one could drain the pool between them."""
    job_id = api.submit()
    first, _ = (api.add_candidate(job_id, slot, steps=1, score=0.5) for slot in range(2))
    pool, held = api.store.engine.pool, []

    def count(*_):
        held.append(pool.checkedout())

    event.listen(pool, "checkout", count)
    for path in (f"jobs/{job_id}", f"candidates/{first}", f"candidates/{first}/compare"):
        assert api.get(f"http://testserver/{path}").status_code == 200
    event.remove(pool, "checkout", count)
    assert max(held) == 1


def test_a_candidate_has_its_own_calls_and_those_of_its_round(api):
    job_id = api.submit()
    candidate = api.add_candidate(job_id)
    calls = [api.add_call(job_id, slot) for slot in (-1, 0, 1)]
    api.add(Trial(job_id=job_id, candidate_id=candidate, purpose="search", seed=4))
    detail = api.get(f"/candidates/{candidate}").json()
    assert [call["id"] for call in detail["transcript"]] == calls[:2]
    assert [curve["seed"] for curve in detail["curves"]] == [4]


def test_reward_py_is_the_best_or_a_chosen_validated_candidate(api):
    job_id = api.submit()
    path = f"/jobs/{job_id}/reward.py"
    assert api.get(path).status_code == 404
    api.change(job_id, best_id=api.add_candidate(job_id))
    other = api.add_candidate(job_id, 1, code="def reward(cart_pos):\n    return -cart_pos\n")
    assert "pole_angle.cos()" in api.get(path).text
    assert "-cart_pos" in api.get(path, params={"candidate": other}).text
    for slot, status in ((2, "invalid"), (3, "queued")):
        unsafe = api.add_candidate(job_id, slot, origin="user", code="import os", status=status)
        assert api.get(path, params={"candidate": unsafe}).status_code == 409
    foreign = api.add_candidate(api.submit())
    assert api.get(path, params={"candidate": foreign}).status_code == 404


def test_deleting_a_job_frees_its_rows_and_files_and_no_others(api):
    job_id, neighbour = api.submit(), api.submit()
    candidate = api.add_candidate(job_id)
    for id in (job_id, neighbour):
        api.store.artifacts.write(f"jobs/{id}/checkpoints/0", b"weights")
    api.change(job_id, status="running")
    assert api.delete(f"/jobs/{job_id}").status_code == 409
    api.post(f"/jobs/{job_id}/cancel")
    assert api.delete(f"/jobs/{job_id}").status_code == 204
    assert api.get(f"/candidates/{candidate}").status_code == 404
    assert not api.store.artifacts.exists(f"jobs/{job_id}")
    assert api.store.artifacts.exists(f"jobs/{neighbour}/checkpoints/0")


def test_metrics_and_workers_come_from_the_database(api):
    api.change(api.submit(), usd=1.25)
    api.add(Worker(id="alive", host="h", pid=1, queue="simulate", device="cuda:0"))
    api.add(Worker(id="dead", host="h", pid=2, queue="simulate", seen_at=0))
    assert [w["device"] for w in api.get("/workers").json()["items"]] == ["cuda:0"]
    families = text_string_to_metric_families(api.get("http://testserver/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    with api.store.read() as session:
        queued = session.query(Job).filter_by(status="queued").count()
    assert values["rewardsmith_jobs", "queued"] == queued
    assert values["rewardsmith_workers", "simulate"] == 1
    assert values["rewardsmith_spent_usd",] == 1.25


def test_an_upload_gets_one_id_as_a_body_or_a_form_and_jobs_can_name_it(api):
    description = b"extends: cartpole-swingup\nname: short\nepisode_seconds: 1\n"
    raw = api.post("/envs", content=description)
    form = api.post("/envs", files={"file": ("short.yaml", description)})
    assert (raw.status_code, raw.json()) == (201, form.json())
    env_id = raw.json()["id"]
    assert {env_id, "go2-walk"} <= {env["id"] for env in all_items(api, "/envs", 100)}
    assert api.get(f"/jobs/{api.submit(env=env_id)}").json()["env"] == "short"
    assert api.post("/envs", content=b"PK not a zip").status_code == 422


def test_without_workers_a_check_says_to_ask_again(api):
    response = api.post("/checks", params={"wait": 0}, json={"code": "def reward(x): return x"})
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
