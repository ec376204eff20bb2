"""The interval, and how often the verdict errs."""

import random

import pytest
from bench_verdict import gains

from metaharness.heldout.statistics import paired_gain


@pytest.mark.parametrize("sizes", [[30], [100], [10, 60, 200]])
@pytest.mark.parametrize(("wins", "losses"), [(0.15, 0.15), (0.02, 0.02), (0.2, 0.05)])
def test_the_interval_covers_the_true_gain(sizes, wins, losses):
    chance, weights = random.Random(0), [wins, losses, 1 - wins - losses]
    gains = [paired_gain([chance.choices([1, -1, 0], weights, k=size) for size in sizes]) for _ in range(1000)]
    assert sum(gain.low <= wins - losses <= gain.high for gain in gains) >= 930


def test_the_interval_is_no_wider_than_it_must_be():
    gain = paired_gain([[1] * 30 + [-1] * 10 + [0] * 160])
    assert (gain.mean, gain.low, gain.high) == pytest.approx((0.1, 0.0371, 0.1609), abs=1e-3)


def test_a_few_examples_that_agree_are_no_clear_gain():
    assert paired_gain([[1, 1]]).verdict == paired_gain([[0] * 50]).verdict == "no clear gain"


@pytest.mark.parametrize(("size", "trials"), [(30, 1), (100, 1), (500, 1), (100, 5)])
def test_with_no_true_gain_the_verdict_is_seldom_gain(size, trials):
    assert gains(size, 0, trials) <= 0.05


def test_a_large_true_gain_is_found():
    assert gains(500, 0.1) > 0.9
