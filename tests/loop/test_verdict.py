"""The verdict and the seeds that it rests on."""

import random

import pytest
from scipy.stats import ttest_ind

from rewardsmith.workers.search.confirm import fresh_seeds
from rewardsmith.workers.search.verdict import verdict, welch_interval


def test_the_interval_is_scipys():
    draw = random.Random(0)
    for _ in range(20):
        one, other = ([draw.gauss(0, s) for _ in range(draw.randint(2, 6))] for s in (1, 3))
        expected = ttest_ind(one, other, equal_var=False).confidence_interval(0.95)
        assert welch_interval(one, other) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("winner", "baseline", "expected"),
    [
        ([0.80, 0.82, 0.81], [0.50, 0.52, 0.48], "better"),
        ([0.50, 0.52, 0.48], [0.80, 0.82, 0.81], "worse"),
        ([0.9, 0.1, 0.8], [0.3, 0.2, 0.4], "no clear difference"),  # a wide gap, but noisy
        ([0.810, 0.810], [0.800, 0.800], "no clear difference"),  # certain, but under 2%
        ([1.0, 1.0], [0.0, 0.0], "better"),
        ([0.0, 0.0], [0.0, 0.0], "no clear difference"),
        ([-1.0, -1.1, -0.9], [-5.0, -5.1, -4.9], "better"),
        ([0.9], [0.1], None),
        ([0.9, 0.9], [], None),
    ],
)
def test_verdicts(winner, baseline, expected):
    assert verdict(winner, baseline) == expected


def test_no_seed_is_used_twice_across_resumes_or_neighbouring_jobs():
    seeds = [s for job in range(5) for resumes in range(4) for s in fresh_seeds(job, resumes, 3)]
    assert len({*seeds, *range(5)}) == 5 * 4 * 3 + 5
