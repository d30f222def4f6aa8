"""The clock's decisions, on rows made for the purpose."""

import pytest

from rewardsmith.core.schemas.job import JobSpec, Training
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Job, Trial, Worker
from rewardsmith.workers.search.budget import Clock

SPEC = JobSpec(env="cartpole-swingup", budget={"minutes": 100}, confirm={"seeds": 3})
# Confirmation is six trainings, so 600 s of the budget's 6000.
PREFLIGHT = Preflight(
    variables=[],
    dt=0.02,
    horizon=250,
    action_names=[],
    observation_size=1,
    failures={},
    device="cpu",
    training=Training(),
    lanes=8,
    steps_per_second=1e4,
    training_seconds=100,
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(Settings(home=tmp_path_factory.mktemp("budget"), database_url=None))
    store.migrate()
    return store


@pytest.fixture
def session(store):
    with store.read() as session:  # never committed
        session.add(Worker(id="w", host="here", pid=1, queue="simulate"))
        yield session


def add_job(session, *trial_statuses, **fields):
    session.add(job := Job(spec={}, env={}, task="", preflight=PREFLIGHT.model_dump(), **fields))
    session.flush()
    session.add(reward := Candidate(job_id=job.id, origin="user", iteration=0, slot=0, code=""))
    session.flush()
    for seed, status in enumerate(trial_statuses):
        place = {"job_id": job.id, "candidate_id": reward.id, "purpose": "search"}
        session.add(Trial(**place, seed=seed, status=status))
    return job


def clock_of(session, job):
    clock = Clock(job, SPEC, lease_seconds=1000)
    assert 0 <= clock.update(session, job) <= 6000 - job.seconds
    return clock


@pytest.mark.parametrize(
    ("left", "best_id", "expected"),
    [
        (2000, "a", False),
        (800, "a", True),
        (800, None, False),  # there is nothing to confirm yet
        (300, "a", False),  # it no longer fits, so the search may as well go on
    ],
)
def test_the_search_makes_way_when_just_enough_time_is_left(session, left, best_id, expected):
    job = add_job(session, seconds=6000 - left, best_id=best_id)
    assert clock_of(session, job).must_confirm == expected


def test_standing_in_line_behind_another_job_is_not_charged(session):
    job = add_job(session, "queued")
    assert not clock_of(session, job).queued
    served = add_job(session, "training", "queued")
    assert not clock_of(session, served).queued

    clock = clock_of(session, job)
    charged = clock.seconds
    clock.update(session, job)
    assert (clock.queued, clock.seconds) == (True, charged)
