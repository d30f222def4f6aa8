"""Claims, heartbeats, guarded writes, errands and the reaper."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import SecretStr
from sqlalchemy import select, update

from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.queue import backlog, celery_app, wake
from rewardsmith.core.settings import Settings
from rewardsmith.core.store import errands, jobs, leases
from rewardsmith.core.store.events import lock_job
from rewardsmith.core.store.tables import Errand, Job
from rewardsmith.workers import reaper
from tests.stack import free_port, wait_until


def claim(store, row, seconds=60):
    with store.write() as session:
        return leases.claim(session, row, seconds)


def now(store, row):
    with store.read() as session:
        return session.get(type(row), row.id)


def test_of_many_claims_one_wins(store, job):
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: claim(store, job), range(8)))
    assert [held.attempt for held in claims if held] == [1]


def test_a_worker_that_outlived_its_lease_cannot_write(store, job):
    first = claim(store, job, seconds=-1)
    reaper.requeue(store)
    second = claim(store, job)
    with pytest.raises(leases.LeaseLost), store.write() as session:
        leases.guard(session, first)
    with store.write() as session:
        assert leases.guard(session, second).losses == 1


def test_a_heartbeat_renews_the_lease_and_notices_a_cancel(store, job):
    held = claim(store, job, seconds=-1)
    with leases.heartbeat(store, held) as lost:
        wait_until(lambda: now(store, job).lease_until > time.time(), 30)
        assert not lost.is_set()
        with store.write() as session:
            jobs.cancel(session, lock_job(session, job.id))
        assert lost.wait(30)
    assert now(store, job).status == "cancelled"


def test_the_reaper_leaves_a_live_lease_unless_its_holder_stopped(store, job):
    claim(store, job)
    reaper.requeue(store)
    reaper.requeue(store, "elsewhere:1")
    assert now(store, job).status == "running"
    reaper.requeue(store, leases.holder_id(), blame=False)
    assert (now(store, job).status, now(store, job).losses) == ("queued", 0)


def test_work_that_keeps_killing_its_worker_is_given_up(store, job):
    for _ in range(reaper.MOST_LOSSES):
        assert claim(store, job, seconds=-1)
        reaper.requeue(store)
    assert (now(store, job).status, now(store, job).fault) == ("failed", "infrastructure")


def test_the_reaper_sends_a_lost_message_again_once(store, job):
    reaper.resend(store)
    reaper.resend(store)
    assert [backlog(store.settings, queue) for queue in ("design", "simulate")] == [1, 0]


def test_a_one_shot_stack_leaves_other_jobs_alone(store, job):
    errands.request(store, "check", {"text": "x"}, job.id)
    store.settings.only_job = "another"
    reaper.resend(store)
    assert errands.claim(store, "check") is None
    assert backlog(store.settings, "design") == 0


def test_an_errand_is_done_once_and_a_failed_one_can_be_asked_again(store):
    def refuse(errand):
        raise InputError(f"bad {errand.request['text']}")

    with ThreadPoolExecutor(4) as pool:
        (id,) = set(pool.map(lambda _: errands.request(store, "check", {"text": "x"}), range(4)))
    assert errands.claim(store, "simulate") is None
    errands.serve(store, errands.claim(store, "check"), refuse)
    with pytest.raises(InputError, match="bad x"):
        errands.outcome(store, id)

    errands.request(store, "check", {"text": "x"})
    with pytest.raises(errands.Abandoned):
        errands.wait(store, id, should_stop=lambda: True)
    errands.serve(store, errands.claim(store, "check"), lambda errand: {"valid": True})
    assert errands.run(store, "check", {"text": "x"}) == {"valid": True}
    assert errands.claim(store, "check") is None


def test_a_crash_in_an_errand_reaches_whoever_asked(store):
    id = errands.request(store, "check", {})
    errands.serve(store, errands.claim(store, "check"), lambda errand: 1 / 0)
    with pytest.raises(RewardsmithError, match="ZeroDivisionError"):
        errands.outcome(store, id)


def test_an_errand_s_error_is_stored_without_keys(store):
    store.settings.openai_api_key = SecretStr("sk-not-a-real-key")
    id = errands.request(store, "check", {})
    errands.fail(store, errands.claim(store, "check"), InputError("sent sk-not-a-real-key\0"))
    with store.read() as session:
        assert session.get_one(Errand, id).error == "sent ***"


def test_old_errands_are_forgotten_but_an_export_lasts_as_long_as_its_job(store, job):
    errands.request(store, "check", {})
    errands.request(store, "export", {"job_id": "gone"}, "gone")
    kept = errands.request(store, "export", {"job_id": job.id}, job.id)
    with store.write() as session:
        session.execute(update(Errand).values(status="done", asked_at=0))
    reaper.prune(store)
    with store.read() as session:
        assert session.scalars(select(Errand.id)).all() == [kept]
        assert session.get(Job, job.id)


def test_messages_come_out_in_order_and_leave_nothing_behind(store):
    for id in "abc":
        wake(store.settings, "check", id)
    with celery_app(store.settings).connection_for_read() as connection:
        take = connection.default_channel.basic_get
        assert [take("check", no_ack=True).decode()[0] for _ in range(3)] == [["a"], ["b"], ["c"]]
        assert take("check") is None


def test_waking_does_not_fail_when_the_broker_is_down(tmp_path, caplog):
    wake(Settings(home=tmp_path, broker_url=f"redis://127.0.0.1:{free_port()}"), "design")
    assert "could not reach the broker" in caplog.text
