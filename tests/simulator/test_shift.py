"""The parent's side of training, with a real store and a real child that follows a script."""

import json
import time
from pathlib import Path

import pytest
from sqlalchemy import delete, select
from sqlalchemy.orm import undefer

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.job import Training
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.settings import Settings
from rewardsmith.core.store import errands, jobs
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Job, Trial, Worker
from rewardsmith.envs.resolve import resolve
from rewardsmith.workers.search.race import advance
from rewardsmith.workers.simulator import caches, host, lineup
from rewardsmith.workers.simulator.lineup import Pace, claim_heat, heat_length, waiting_jobs
from rewardsmith.workers.simulator.shift import Shift

PREFLIGHT = Preflight(
    variables=[], dt=0.02, horizon=50, action_names=["a"], observation_size=1, failures={},
    device="cpu", training=Training(steps=800, envs=5, rollout=2), lanes=8,
    steps_per_second=1e6, training_seconds=0.01, zero_score=0, random_score=0,
)  # fmt: skip
EIGHT = [f"0.{digit}" for digit in range(1, 9)]


@pytest.fixture
def store(tmp_path):
    store = Store(Settings(home=tmp_path / "home", cache=tmp_path / "cache"))
    store.migrate()
    return store


@pytest.fixture
def shift(store, monkeypatch):
    monkeypatch.setattr(host, "PROGRAM", "scripted_program")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    shift = Shift(store, "cpu", "me")
    yield shift
    shift.close()


def env_of(store, name="cartpole-swingup"):
    return resolve(name, store).model_dump(mode="json", exclude_unset=True)


def add_job(store, codes, spec=None, age=60, purpose="search", **columns):
    defaults = {"env": env_of(store), "preflight": PREFLIGHT.model_dump(), "status": "waiting"}
    with store.write() as session:
        spec = {"env": "cartpole-swingup", **(spec or {})}
        job = Job(spec=spec, task="t", metric={"expr": "time"}, iteration=1, **defaults | columns)
        session.add(job)
        session.flush()
        for slot, code in enumerate(codes):
            place = {"origin": "model", "iteration": 1, "slot": slot}
            candidate = Candidate(job_id=job.id, code=code, created_at=time.time() - age, **place)
            session.add(candidate)
            session.flush()
            session.add(Trial(job_id=job.id, candidate_id=candidate.id, purpose=purpose, seed=0))
    return job.id


def candidates(store):
    with store.read() as session:
        rows = select(Candidate).options(undefer(Candidate.analysis)).order_by(Candidate.slot)
        return session.scalars(rows).all()


def standings(store):
    return [(candidate.status, candidate.fault) for candidate in candidates(store)]


def heats(store):
    lines = (caches.shared(store.settings) / "heats").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_a_round_is_raced_to_its_end(store, shift):
    job_id = add_job(store, EIGHT)
    shift.work()
    four, two = EIGHT[4:], EIGHT[6:]
    assert heats(store) == [[5, EIGHT], [5, EIGHT], [10, four], [20, two], [40, two]]
    rows = candidates(store)
    assert [row.status for row in rows] == ["stopped"] * 6 + ["finished"] * 2
    assert [row.steps for row in rows] == [100] * 4 + [200, 200, 800, 800]
    assert rows[-1].score == pytest.approx(0.81)  # the evaluation's, not the curve's
    assert all(row.analysis["diagnosis"] for row in rows)
    with store.read() as session:
        assert session.get(Job, job_id).env_steps == 2400
        kept = session.scalars(select(Trial.checkpoint)).all()
    assert sorted(store.artifacts.keys(f"jobs/{job_id}")) == sorted(kept)


@pytest.mark.parametrize(
    "options", [{"spec": {"race": False}}, {"spec": {"iterations": 0}}, {"purpose": "confirm"}]
)
def test_without_a_race_everyone_trains_in_one_go(store, shift, options):
    add_job(store, EIGHT, **options)
    shift.work()
    assert heats(store) == [[80, EIGHT]]


def test_trials_wait_for_an_open_round_and_go_on_when_it_closes(store, shift):
    job_id = add_job(store, EIGHT[:2], designing=True)
    shift.work()
    assert [row.steps for row in candidates(store)] == [100, 100]
    with store.write() as session:
        session.get(Job, job_id).designing = False
        assert (advance(session, job_id), advance(session, job_id)) == (2, 0)
    shift.work()
    assert standings(store) == [("finished", None)] * 2


def test_a_kill_during_a_reward_blames_nobody_and_resumes_from_checkpoints(store, shift):
    add_job(store, ["killed", "0.4"])
    shift.work()
    assert [updates for updates, _ in heats(store)] == [5, 5, 5, 10, 20, 40]
    assert standings(store) == [("finished", None)] * 2


def test_a_trial_that_takes_children_down_ends_up_failing_alone(store, shift):
    add_job(store, ["0.1", "poison", "0.3"], {"race": False})
    shift.work()
    fine = ("finished", None)
    assert standings(store) == [fine, ("failed", "infrastructure"), fine]


def test_running_out_of_memory_means_fewer_lanes(store, shift):
    add_job(store, ["wide"] * 5, {"race": False})
    shift.work()
    assert [len(codes) for _, codes in heats(store)] == [5, 2, 2, 1]
    assert standings(store) == [("finished", None)] * 5


def test_an_error_of_the_whole_heat_fails_it_with_its_fault(store, shift):
    add_job(store, ["explode", "0.1"])
    shift.work()
    assert standings(store) == [("failed", "physics")] * 2


def test_a_result_that_is_not_finite_is_not_stored(store, shift):
    add_job(store, ["nan", "0.1"])
    shift.work()
    assert standings(store) == [("failed", "infrastructure"), ("finished", None)]


@pytest.mark.parametrize("how", ["cancel", "delete"])
def test_ending_a_job_frees_the_lanes_for_the_next(store, shift, monkeypatch, how):
    doomed = add_job(store, ["endless"])
    add_job(store, ["0.5"], served_at=1.0)

    def end_job(*_):
        with store.write() as session:
            if how == "cancel":
                jobs.cancel(session, session.get(Job, doomed))
            else:
                session.execute(delete(Job).filter_by(id=doomed))

    monkeypatch.setattr(host.Host, "_pass_on", end_job)
    shift.work()
    statuses = {row.code: row.status for row in candidates(store)}
    assert statuses == {"0.5": "finished"} | ({"endless": "stopped"} if how == "cancel" else {})
    assert store.artifacts.keys(f"jobs/{doomed}") == []


def test_live_simulators_split_the_trials_evenly(store):
    job_id = add_job(store, EIGHT[:7])
    with store.write() as session:
        for name, seen_at in (("a", time.time()), ("b", time.time()), ("dead", 0)):
            session.add(Worker(id=name, host="h", pid=1, queue="simulate", seen_at=seen_at))
    claimed = [claim_heat(store, job_id, name, "cpu", Pace()) for name in "aba"]
    assert [heat and len(heat.trials) for heat in claimed] == [4, 3, None]


def test_a_long_way_to_a_rung_is_cut_into_equal_heats(store):
    job_id = add_job(store, EIGHT[:2], {"race": False})
    pace = Pace(steps_per_second=2 * 10 * 70 / lineup.HEAT_SECONDS)
    assert claim_heat(store, job_id, "me", "cpu", pace).updates == 40
    assert [heat_length(5, float(updates)) for updates in ("0.1", "inf", "nan")] == [1, 5, 1]


def test_the_least_recently_served_job_goes_first_unless_an_environment_is_open(store):
    drone = add_job(store, ["0.1"], served_at=2.0, env=env_of(store, "drone-hover"))
    cartpole = add_job(store, ["0.1"], served_at=1.0)
    assert [job.id for job in waiting_jobs(store, "cpu", None)] == [cartpole, drone]
    assert waiting_jobs(store, "cpu", resolve("drone-hover", store).key)[0].id == drone
    store.settings.only_job = drone
    assert [job.id for job in waiting_jobs(store, "cpu", None)] == [drone]


def test_fresh_replies_gather_only_while_more_are_due(store, monkeypatch):
    monkeypatch.setattr(lineup, "GATHER_PAUSE_SECONDS", 600)
    monkeypatch.setattr(lineup, "GATHER_AT_MOST_SECONDS", 600)
    add_job(store, EIGHT[:3], age=0, designing=True)
    complete = add_job(store, EIGHT, age=0, designing=True)
    assert [job.id for job in waiting_jobs(store, "cpu", None)] == [complete]


def test_errands_store_their_files_and_a_child_serves_one_environment(store, shift):
    store.artifacts.write("in", b"abc")
    asked = [
        errands.request(
            store,
            "policy",
            {"env": env_of(store, name), "inputs": {"checkpoint": "in"}, "outputs": f"out{index}"},
        )
        for index, name in enumerate(["cartpole-swingup", "cartpole-swingup", "drone-hover"])
    ]
    shift.work()
    first, second, third = (errands.outcome(store, id)["pid"] for id in asked)
    assert first == second != third
    assert store.artifacts.read("out2/out.bin") == b"cba"


def test_uploaded_files_are_refused_where_the_child_is_not_confined(store, shift, monkeypatch):
    monkeypatch.setattr(host, "available_isolation", lambda: "none")
    id = errands.request(store, "policy", {"env": env_of(store) | {"bundle": "bundles/a.zip"}})
    shift.work()
    with pytest.raises(InputError, match="REWARDSMITH_ALLOW_UNCONFINED_UPLOADS"):
        errands.outcome(store, id)


def test_private_caches_start_from_the_shared_one_and_are_bounded(store, monkeypatch):
    monkeypatch.setattr(caches, "PRIVATE_COPIES_KEPT", 2)
    kernel = caches.shared(store.settings) / "kernel"
    kernel.write_text("compiled")
    for name in "abc":
        copy = caches.private(store.settings, name)
        assert (copy / "kernel").read_text() == "compiled"
        (copy / "kernel").write_text("changed")
    assert kernel.read_text() == "compiled"
    assert len(list(copy.parent.iterdir())) == 2


def test_a_child_that_has_grown_is_replaced(store, shift, monkeypatch):
    sizes = iter([3 << 30, 4 << 30, 5 << 30, 3 << 30])
    monkeypatch.setattr(host.Child, "resident_bytes", property(lambda _: next(sizes)))
    store.artifacts.write("in", b"")
    order = {"env": env_of(store), "inputs": {"checkpoint": "in"}}
    asked = [errands.request(store, "policy", order | {"outputs": name}) for name in "abcd"]
    shift.work()
    first, second, third, fourth = (errands.outcome(store, id)["pid"] for id in asked)
    assert first == second == third != fourth


def test_an_idle_simulator_builds_a_scene_while_the_model_writes(store, shift, monkeypatch):
    monkeypatch.setattr("rewardsmith.workers.simulator.shift.LINGER_SECONDS", 0)
    add_job(store, [], {"candidates": 6}, status="running", phase="design")
    shift.work()
    shift.work()
    assert heats(store) == [["prepare", 6]]
