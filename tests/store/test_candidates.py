"""Entering candidates, and what a job's end and its resumption do to them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from rewardsmith.core.schemas.check import CheckResult
from rewardsmith.core.store import jobs, leases
from rewardsmith.core.store.candidates import enter, leader
from rewardsmith.core.store.events import lock_job
from rewardsmith.core.store.tables import Candidate, Job, Trial


def checked(fingerprint, valid=True):
    return CheckResult(valid=valid, code=f"# {fingerprint}", fingerprint=fingerprint)


def trials(store):
    with store.read() as session:
        return {trial.candidate_id: trial for trial in session.scalars(select(Trial))}


def change(store, row, **values):
    with store.write() as session:
        for name, value in values.items():
            setattr(session.get(type(row), row.id), name, value)


def test_of_rewards_that_behave_alike_one_trains(store, job):
    with ThreadPoolExecutor(8) as pool:
        slots = [0, 1, 2, 3] * 2
        entered = list(pool.map(lambda n: enter(store, job.id, "model", 1, n, checked("a")), slots))
    (trained,) = trials(store).values()
    assert trained.seed == 7
    assert len({candidate.id for candidate in entered}) == 4
    assert {c.duplicate_of for c in entered if c.id != trained.candidate_id} == {
        trained.candidate_id
    }


def test_neither_the_baseline_nor_an_invalid_reward_races(store, job):
    enter(store, job.id, "baseline", 0, 0, checked("a"))
    assert enter(store, job.id, "model", 1, 0, checked("b", valid=False)).status == "invalid"
    like_the_baseline = enter(store, job.id, "model", 1, 1, checked("a"))
    assert list(trials(store)) == [like_the_baseline.id]


def test_a_submitted_reward_keeps_its_row(store, job):
    with store.write() as session:
        session.add(row := Candidate(job_id=job.id, origin="user", iteration=1, slot=9, code="raw"))
    assert enter(store, job.id, "user", 1, 9, checked("a")).code == "# a"
    assert enter(store, job.id, "user", 1, 9, checked("b")).code == "# a"
    assert list(trials(store)) == [row.id]


def test_only_a_finished_candidate_leads_and_the_incumbent_keeps_a_tie(store, job):
    standings = [("stopped", 0.9, 0), ("finished", 0.5, 1), *[("finished", 0.5, 2)] * 2]
    rows = [enter(store, job.id, "model", n, 0, checked(str(n))) for n in range(4)]
    for row, (status, score, progress) in zip(rows, standings, strict=True):
        change(store, row, status=status, score=score, progress=progress)
    with store.read() as session:
        assert leader(session, job.id).id == rows[2].id


def test_a_cancel_keeps_the_best_and_a_resume_takes_up_what_it_cut_short(store, job):
    done, beaten, paused, busy = (
        enter(store, job.id, "model", 1, slot, checked(str(slot))) for slot in range(4)
    )
    change(store, done, status="finished", score=0.5, confirmed={"mean": 0.4})
    for row, status in [(done, "finished"), (beaten, "stopped"), (paused, "paused")]:
        change(store, trials(store)[row.id], status=status)
    with store.write() as session:
        held = leases.claim(session, trials(store)[busy.id], 60)
        session.add(Trial(job_id=job.id, candidate_id=done.id, purpose="confirm", seed=1))

    with store.write() as session:
        jobs.cancel(session, lock_job(session, job.id))
    with pytest.raises(leases.LeaseLost), store.write() as session:
        leases.guard(session, held)
    with pytest.raises(leases.LeaseLost):
        enter(store, job.id, "model", 1, 4, checked("late"))

    with store.write() as session:
        assert session.get(Job, job.id).best_id == done.id
        jobs.reopen(session, lock_job(session, job.id))
    with store.read() as session:
        assert session.get(Candidate, done.id).confirmed is None
    after = [trials(store)[row.id] for row in (done, beaten, paused, busy)]
    assert [trial.status for trial in after] == ["finished", "stopped", "paused", "queued"]
    assert {trial.purpose for trial in after} == {"search"}
