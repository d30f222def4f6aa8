"""The analyzer on real trainings of rewards with a planted fault."""

import pytest

from rewardsmith.core.schemas.heat import HeatRequest, HeatResult, LaneOrder
from rewardsmith.workers.analyzer.diagnosis import analyze
from tests.validator.measured import measured, simulator

REACH = """
def reward(hand_pos, prev_hand_pos, target_pos, dof_vel):
    distance = (hand_pos - target_pos).norm(dim=-1)
    closer = 50 * ((prev_hand_pos - target_pos).norm(dim=-1) - distance)
    return {}
"""
PLANTED = {
    "still": "{'near': -0.02 * distance, 'calm': -dof_vel.norm(dim=-1)}",
    "farmed": "{'closer': closer.clamp(min=0)}",
    "dead": "{'closer': closer, 'bonus': distance < 1e-6}",
}
CRASHING = """
def reward(base_pos, target_pos):
    return {"near": -(base_pos - target_pos).norm(dim=-1)}
"""


def train(env, codes, steps):
    preflight, _ = measured(env)
    training = preflight.training.model_copy(update={"steps": steps})
    lanes = [LaneOrder(code=code, scale=0.2, seed=0, start_seed=0, analyze=True) for code in codes]
    request = HeatRequest(
        metric=preflight.metric, training=training, updates=training.updates, lanes=lanes
    )
    answer, _ = simulator(env)["train"](request.model_dump(), {})
    return HeatResult.model_validate(answer).lanes, preflight


@pytest.fixture(scope="module")
def reach():
    lanes, preflight = train("franka-reach", map(REACH.format, PLANTED.values()), 150_000)
    analyses = [analyze(lane.curve, lane.evaluation, preflight) for lane in lanes]
    return dict(zip(PLANTED, analyses, strict=True))


def codes(analysis):
    return [symptom.code for symptom in analysis.symptoms]


def test_paying_for_standing_still(reach):
    assert codes(reach["still"])[:2] == ["standing-still", "reward-hacking"]
    assert "'calm'" in reach["still"].diagnosis


def test_farming_by_oscillating(reach):
    assert codes(reach["farmed"])[0] == "oscillating"
    assert "farms term 'closer'" in reach["farmed"].diagnosis


def test_farming_by_shuttling_the_cart():
    code = "def reward(cart_vel):\n    return {'move': cart_vel.abs().clamp(max=3)}"
    (lane,), preflight = train("cartpole-swingup", [code], 250_000)
    analysis = analyze(lane.curve, lane.evaluation, preflight)
    assert "oscillating" in codes(analysis) and "farms term 'move'" in analysis.diagnosis


def test_a_dead_term_beside_a_sound_one(reach):
    assert [code for code in codes(reach["dead"]) if code != "still-improving"] == ["dead-term"]
    assert "'bonus' is dead" in reach["dead"].diagnosis


def test_paying_for_crashing():
    (lane,), preflight = train("drone-hover", [CRASHING], 150_000)
    analysis = analyze(lane.curve, lane.evaluation, preflight)
    assert codes(analysis)[0] == "crashing-pays"
    assert {each.cause for each in analysis.episodes.last_moments} <= set(preflight.failures)
    # A candidate that the race stopped has only its curve.
    assert codes(analyze(lane.curve, None, preflight))[0] == "failing"
