import pytest
import torch

from rewardsmith.core.schemas.job import Metric
from rewardsmith.workers.training.scoring import Scorer


def tally(values, fails, **metric):
    """One episode with a horizon of four steps."""
    value = torch.tensor(values)[:, None]
    ended = torch.arange(len(values))[:, None] == len(values) - 1
    time = 0.5 * torch.arange(1, len(values) + 1)[:, None]
    scorer = Scorer(Metric(expr="time", **metric), dt=0.5, horizon=4)
    return scorer.tally(value, value, time, ended & fails, ended)


@pytest.mark.parametrize(
    ("values", "fails", "metric", "expected"),
    [
        ([1.0, 0.0, 1.0, 1.0], False, {}, 0.75),
        ([1.0, 1.0], True, {}, 0.5),
        ([-1.0, -1.0], True, {"worst": -3}, -2.0),
        ([-9.0, float("nan"), 1.0, 1.0], False, {"worst": -1}, 0.0),
        ([0.0, 0.0, 0.2, 0.5], False, {"over": "final"}, 0.5),
        ([1.0, 1.0], True, {"over": "final", "worst": -1}, -1.0),
        ([0.0, 1.0, 0.0], True, {"over": "any"}, 1.0),
        ([0.0, 0.0, 0.0, 0.0], False, {"over": "any"}, 0.0),
    ],
)
def test_an_episodes_score(values, fails, metric, expected):
    shares = tally(values, fails, **metric)
    assert float(shares.points.sum() / shares.weight.sum()) == expected


def test_failing_does_not_improve_a_negative_progress():
    shares = tally([-2.0, -2.0], True)
    assert float(shares.progress_points.sum() / shares.progress_weight.sum()) == -2.0


def test_a_success_does_not_carry_into_the_next_episode():
    scorer = Scorer(Metric(expr="time", over="any"), dt=1, horizon=2)
    time, never = torch.ones(1, 1), torch.zeros(1, 1, dtype=torch.bool)
    points = [
        float(scorer.tally(value * time, time, time, never, never | ends).points)
        for value, ends in [(1, False), (0, True), (0, False), (0, True)]
    ]
    assert points == [0, 1, 0, 0]
