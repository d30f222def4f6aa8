"""Rounds of design on a real store, with a manual model and the real validator."""

import threading

import pytest
import torch
from sqlalchemy import select

from rewardsmith.core.schemas.check import CheckRequest
from rewardsmith.core.settings import Settings
from rewardsmith.core.store import errands
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Call, Candidate, Feedback, Job, Trial
from rewardsmith.envs.recording import Recording
from rewardsmith.envs.resolve import built_in
from rewardsmith.prompts.motion.body import Body
from rewardsmith.prompts.motion.compiler import compile_calls
from rewardsmith.prompts.signs import keep_only_signs
from rewardsmith.prompts.styles.registry import STYLES
from rewardsmith.workers.search.calls import AwaitingReply, Calls
from rewardsmith.workers.search.design import design_round
from rewardsmith.workers.search.history import job_row, round_brief
from rewardsmith.workers.validator.validator import Validator
from tests.styles.worlds import (
    ANALYSIS,
    CURVE,
    EVERY_CALL,
    SHAPES,
    brief_for,
    cartpole_reward,
    random_variables,
)

CARTPOLE = "cartpole-swingup"
BASELINE = 'def reward(pole_vel):\n    return {"trade_secret": -pole_vel.abs()}\n'
SIGNED = """def reward(pole_angle, memory):
    height = pole_angle.cos()
    best = memory.get("best", -1.0)
    memory["best"] = torch.maximum(best, height)
    return {"sparse": pole_angle.abs() < 0.2, "dense": height - best}
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """With recorded states for each environment, and a thread that serves the checks."""
    store = Store(Settings(home=tmp_path_factory.mktemp("styles")))
    store.migrate()
    for name in SHAPES:
        variables = random_variables(brief_for(name), 20, 12)
        variables["failed"][:] = False
        alive, zeros = torch.ones(20, 12, dtype=torch.bool), torch.zeros(20, 12)
        states = Recording(
            variables, alive, zeros, zeros, zeros[0], zeros[0], torch.full((12,), -1)
        )
        store.artifacts.write(name, states.to_bytes())
    validator, done = Validator(store), threading.Event()

    def check(errand):
        return validator.check(CheckRequest.model_validate(errand.request)).model_dump(mode="json")

    def serve():
        while not done.wait(0.02):
            if errand := errands.claim(store, "check"):
                errands.serve(store, errand, check)

    thread = threading.Thread(target=serve)
    thread.start()
    yield store
    done.set()
    thread.join()
    validator.close()


def preflight_of(name):
    return brief_for(name).preflight.model_copy(update={"states": name})


def new_job(store, env=CARTPOLE, task=None, metric=None, baseline=BASELINE, **spec):
    preflight = preflight_of(env).model_dump(mode="json")
    job = Job(
        spec={"env": env, "model": "manual", "candidates": 1} | spec,
        env=built_in(env).model_dump(mode="json", exclude_unset=True),
        task=task or built_in(env).description.task,
        preflight=preflight | ({"metric": {"expr": metric}} if metric else {}),
        status="running",
    )
    add(store, job)
    add(store, Candidate(job_id=job.id, origin="baseline", iteration=0, slot=0, code=baseline))
    return job.id


def add(store, row):
    with store.write() as session:
        session.add(row)
    return row


def add_trained(store, job_id, slot, score, origin="model", **fields):
    defaults = {"status": "finished", "code": cartpole_reward(score)}
    place = {"job_id": job_id, "origin": origin, "iteration": 1, "slot": slot}
    candidate = Candidate(**place, score=score, analysis=ANALYSIS.model_dump(), **defaults | fields)
    add(store, candidate)
    curve = [point.model_dump() for point in CURVE]
    add(
        store,
        Trial(job_id=job_id, candidate_id=candidate.id, purpose="search", seed=0, curve=curve),
    )
    return candidate.id


def rows(store, table, **place):
    with store.read() as session:
        return session.scalars(select(table).filter_by(**place)).all()


def waits(store, job_id, iteration):
    try:
        design_round(store, job_id, iteration, Calls(store, job_row(store, job_id), lambda: False))
    except AwaitingReply:
        return True
    return False


def answer(store, job_id, reply_to):
    with store.write() as session:
        for call in session.scalars(select(Call).filter_by(job_id=job_id, status="open")):
            call.status, call.reply = "answered", reply_to(call)


def sent(call):
    return call.system + "".join(message["content"] for message in call.messages)


@pytest.mark.parametrize("style", STYLES)
def test_every_prompt_has_all_feedback_and_none_has_the_baseline(store, style):
    job_id = new_job(store, style=style)
    add_trained(store, job_id, 0, 0.5)
    add_trained(store, job_id, 1, 0.0, status="failed", fault="physics", error="solver blew up")
    replies = {"coder-repair-1": EVERY_CALL[CARTPOLE], "designer-repair-1": SIGNED}
    said = []
    while True:
        said.append(add(store, Feedback(job_id=job_id, text=f"Wish {{{{ {len(said)} }}}}")).text)
        if not waits(store, job_id, 2):
            break
        (call,) = rows(store, Call, job_id=job_id, status="open")
        assert all(wish in sent(call) for wish in said)
        for secret in ("trade_secret", "solver blew up", "centred"):  # the last is the reference's
            assert secret not in sent(call)
        answer(store, job_id, lambda call: replies.get(call.role, "Let me think."))
    (candidate,) = rows(store, Candidate, job_id=job_id, iteration=2)
    assert candidate.status == "queued", candidate.findings


def test_the_baseline_is_shown_when_the_job_opts_in(store):
    job_id = new_job(store, show_baseline=True)
    assert waits(store, job_id, 1)
    assert "trade_secret" in sent(rows(store, Call, job_id=job_id)[0])


def test_a_round_entered_again_keeps_its_parents_and_its_calls(store):
    job_id = new_job(store, candidates=4)
    second, best = add_trained(store, job_id, 0, 0.3), add_trained(store, job_id, 1, 0.5)
    assert waits(store, job_id, 2)
    assert all("1.23e-05" in sent(call) for call in rows(store, Call, job_id=job_id))
    add_trained(store, job_id, 0, 0.9, origin="user")
    answer(store, job_id, lambda call: cartpole_reward(f"(pole_angle + {call.slot})"))
    assert not waits(store, job_id, 2) and not waits(store, job_id, 2)

    entered = {c.slot: c.parents for c in rows(store, Candidate, job_id=job_id, iteration=2)}
    assert entered == {0: [best], 1: [best, second], 2: [], 3: []}
    assert len(rows(store, Call, job_id=job_id)) == 4
    assert round_brief(store, job_row(store, job_id), 3).incumbent.label == "user-1.1"


def test_examples_come_only_from_other_tasks(store):
    def example(**job):
        job_id = new_job(store, "go2-walk", style="text2reward", **job)
        return round_brief(store, job_row(store, job_id), 1).examples[0].code

    walking = built_in("go2-walk").description.reference
    crouch = {"task": "Crouch down low.", "metric": "base_pos[:, 2] < 0.22"}
    assert example(**crouch) == walking
    assert walking not in (
        example(),
        example(task="Crouch down low."),
        example(metric=crouch["metric"]),
        example(**crouch, baseline=f"# my copy\n{walking}"),
    )

    earlier = new_job(store, "go2-walk", "Crouch down very low.", "base_pos[:, 2] < 0.2")
    winner = add_trained(store, earlier, 0, 0.7, confirmed={"mean": 0.7})
    with store.write() as session:
        session.get(Job, earlier).best_id = winner
    assert example(**crouch) == cartpole_reward(0.7)
    assert example(task="Crouch down very low.", metric="time") != cartpole_reward(0.7)


def check(store, env, code):
    request = CheckRequest(text=code, preflight=preflight_of(env))
    return errands.run(store, "check", request.model_dump(mode="json"))


@pytest.mark.parametrize("env", EVERY_CALL)
def test_compiled_calls_pass_the_validator(store, env):
    checked = check(store, env, compile_calls(Body(brief_for(env)), EVERY_CALL[env]))
    assert checked["valid"], checked["findings"]


def test_a_signed_reward_passes_the_validator_with_the_rule_in_its_code(store):
    checked = check(store, CARTPOLE, keep_only_signs(SIGNED))
    assert checked["valid"], checked["findings"]
    assert '"dense": 0.1 * torch.sign(height - best)' in checked["code"]
