import pytest
import torch

from rewardsmith.core.schemas.heat import CurvePoint, Evaluation
from rewardsmith.core.schemas.job import Training
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.envs.recording import Recording
from rewardsmith.workers.analyzer.diagnosis import analyze
from rewardsmith.workers.analyzer.episodes import episode_facts

PREFLIGHT = Preflight.model_construct(
    variables=[], dt=0.25, horizon=4, failures={}, zero_score=0, random_score=0, training=Training()
)


@pytest.fixture
def facts():
    """One episode runs its four steps. The other falls on its second, and 9 is its padding."""

    def steps(first, second):
        return torch.tensor([first, second], dtype=torch.float32).T

    metric = steps([0, 0, 1, 1], [0, 0, 9, 9])
    recording = Recording(
        variables={
            "height": steps([1, 1, 1, 1], [1, 0, 9, 9]),
            "action": steps([1, -1, 1, -1], [0, 0, 9, 9])[..., None],
        },
        alive=steps([1, 1, 1, 1], [1, 1, 0, 0]).bool(),
        metric=metric,
        progress=metric,
        scores=torch.tensor([0.5, 0]),
        mean_progress=torch.tensor([0.5, 0]),
        cause=torch.tensor([-1, 1]),
    )
    terms = {"goal": 3 * metric, "fall": steps([0, 0, 0, 0], [0, -2, 9, 9])}
    return episode_facts(recording, terms, sum(terms.values()), ["left", "fell"], 0.25)


def test_facts_match_values_computed_by_hand(facts):
    assert (facts.episodes, facts.failures, facts.seconds) == (2, {"fell": 1}, 0.75)
    goal = facts.terms["goal"]
    assert (goal.mean, goal.high, goal.share) == (1, 3, 0.75)
    assert (goal.active, goal.correlation) == pytest.approx((1 / 3, 1))
    assert (facts.reward, facts.failing_reward) == (1.2, -2)
    assert (facts.best.episode_return, facts.worst.episode_return) == (6, -2)
    assert facts.worst.terms == {"goal": 0, "fall": -1}
    assert (facts.action_size, facts.saturation, facts.jitter) == pytest.approx((2 / 3, 2 / 3, 1.5))
    (failed,) = facts.last_moments
    assert failed.cause == "fell"
    assert [(m.seconds, m.variables["height"]) for m in failed.moments] == [(0.25, [1]), (0.5, [0])]


def curve(scores):
    return [
        CurvePoint(
            steps=100 * i,
            score=score,
            progress=score,
            reward=score + 1,
            terms={"goal": score + 1},
            episode_seconds=1,
            action_std=0.5,
        )
        for i, score in enumerate(scores)
    ]


def test_rough_actions_are_named(facts):
    evaluation = Evaluation(score=0.25, progress=0.25, episodes=2, facts=facts)
    found = {symptom.code for symptom in analyze(curve([0.25]), evaluation, PREFLIGHT).symptoms}
    assert {"jitter", "saturated-actions"} <= found


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([], []),
        ([0.2], []),
        ([0, 0.5, 0.8, 0.8, 0.8, 0.8], []),
        ([0, 0.5, 0.8, 0.5, 0.2, 0.1], ["collapse"]),
        ([0, 0, 0, 0.1, 0.2, 0.4], ["still-improving"]),
    ],
)
def test_the_course_of_training(scores, expected):
    analysis = analyze(curve(scores), None, PREFLIGHT)
    assert [symptom.code for symptom in analysis.symptoms] == expected
    assert analysis.scores == scores
