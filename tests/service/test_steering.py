import pytest

CODE = "def reward(cart_pos):\n    return -cart_pos.abs()\n"


def read(api, job_id):
    return api.get(f"/jobs/{job_id}").json()


def test_cancel_needs_no_worker_and_leaves_an_ended_job_alone(api):
    job_id, done = api.submit(), api.submit()
    api.change(done, status="succeeded")
    assert api.post(f"/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    assert api.post(f"/jobs/{done}/cancel").json()["status"] == "succeeded"


def test_resume_adds_rounds_and_changes_only_the_named_limits(api):
    job_id = api.submit(iterations=2, budget={"usd": 1, "minutes": 5})
    assert api.post(f"/jobs/{job_id}/resume").status_code == 409
    api.post(f"/jobs/{job_id}/cancel")
    job = api.post(f"/jobs/{job_id}/resume", json={"iterations": 3, "budget": {"usd": 2}}).json()
    assert (job["status"], job["iterations"]) == ("queued", 5)
    assert read(api, job_id)["spec"]["budget"] == {"usd": 2, "minutes": 5}


def test_a_cancelled_job_resumes_with_no_body(api):
    job_id = api.submit()
    api.post(f"/jobs/{job_id}/cancel")
    assert api.post(f"/jobs/{job_id}/resume").json()["status"] == "queued"


@pytest.mark.parametrize(
    ("stop_reason", "body", "status"),
    [
        ("completed", {}, 409),
        ("time_budget", {"iterations": 1}, 409),
        ("time_budget", {"budget": {"usd": 50}}, 409),
        ("time_budget", {"budget": {"minutes": 30}}, 409),
        ("model_budget", {}, 409),
        ("model_budget", {"budget": {"minutes": 500, "usd": 10}}, 409),
        ("completed", {"budget": {"usd": 50}}, 409),
        ("completed", {"iterations": 100}, 422),
    ],
)
def test_a_resume_that_could_do_nothing_keeps_the_verdict(api, stop_reason, body, status):
    job_id = api.submit()
    api.change(job_id, status="succeeded", stop_reason=stop_reason, verdict="better")
    assert api.post(f"/jobs/{job_id}/resume", json=body).status_code == status
    job = read(api, job_id)
    assert (job["status"], job["verdict"], job["iterations"]) == ("succeeded", "better", 3)


@pytest.mark.parametrize(
    ("stop_reason", "budget"), [("time_budget", {"minutes": 121}), ("model_budget", {"usd": 11})]
)
def test_raising_the_limit_that_ended_a_job_resumes_it(api, stop_reason, budget):
    job_id = api.submit()
    api.change(job_id, status="succeeded", stop_reason=stop_reason)
    assert api.post(f"/jobs/{job_id}/resume", json={"budget": budget}).json()["status"] == "queued"


def test_feedback_is_kept_in_order(api):
    job_id = api.submit()
    for text in ("Move less.", "<b>Ünïcode</b>"):
        assert api.post(f"/jobs/{job_id}/feedback", json={"text": text}).status_code == 201
    assert api.post(f"/jobs/{job_id}/feedback", json={"text": "  "}).status_code == 422
    assert [f["text"] for f in read(api, job_id)["feedback"]] == ["Move less.", "<b>Ünïcode</b>"]


def test_an_edited_reward_reopens_an_ended_job_without_starting_its_unused_rounds(api):
    job_id = api.submit(iterations=5)
    parent = api.add_candidate(job_id)
    api.change(job_id, status="cancelled", iteration=2)
    body = {"code": CODE, "parent": parent}
    first, second = (api.post(f"/jobs/{job_id}/candidates", json=body).json() for _ in range(2))
    assert (first["origin"], first["status"], first["parents"]) == ("user", "queued", [parent])
    assert first["slot"] != second["slot"]
    job = read(api, job_id)
    assert (job["status"], job["iterations"]) == ("queued", 2)


def test_a_reply_closes_its_prompt_once_and_wakes_the_job(api):
    job_id = api.submit(model="manual")
    first, second = api.add_call(job_id, 0), api.add_call(job_id, 1)
    api.change(job_id, status="waiting")

    def reply(text, job=job_id):
        return api.post(f"/jobs/{job}/prompts/{first}/reply", json={"text": text}).status_code

    assert reply(CODE, job=api.submit()) == 404
    assert [reply(CODE), reply(CODE), reply("another")] == [200, 200, 409]
    assert [p["id"] for p in api.get(f"/jobs/{job_id}/prompts").json()["items"]] == [second]
    assert read(api, job_id)["status"] == "queued"
