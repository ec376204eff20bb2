"""The interval of a gain covers the true gain, and the verdict seldom errs."""

import random

import pytest
from bench_verdict import gains as share_of_gain_verdicts

from metaharness.heldout.statistics import Gain, gain_between, paired_gain, smallest_detectable_gain


@pytest.mark.fast
@pytest.mark.parametrize("sizes", [[30], [100], [10, 60, 200]])
@pytest.mark.parametrize(("wins", "losses"), [(0.15, 0.15), (0.02, 0.02), (0.2, 0.05)])
def test_the_interval_covers_the_true_gain(sizes, wins, losses):
    rng = random.Random(0)
    ties = 1 - wins - losses
    true_gain = wins - losses
    covered = 0
    for _ in range(1000):
        differences = [rng.choices([1, -1, 0], [wins, losses, ties], k=size) for size in sizes]
        gain = paired_gain(differences)
        if gain.low <= true_gain <= gain.high:
            covered += 1
    assert covered >= 930


@pytest.mark.fast
def test_the_interval_is_no_wider_than_it_must_be():
    gain = paired_gain([[1] * 30 + [-1] * 10 + [0] * 160])
    assert gain.mean == pytest.approx(0.1, abs=1e-3)
    assert gain.low == pytest.approx(0.0371, abs=1e-3)
    assert gain.high == pytest.approx(0.1609, abs=1e-3)


@pytest.mark.fast
def test_a_few_examples_that_agree_are_no_clear_gain():
    assert paired_gain([[1, 1]]).verdict == "no clear gain"
    assert paired_gain([[0] * 50]).verdict == "no clear gain"


@pytest.mark.fast
@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0.01, 0.2, "gain"), (0, 0.2, "no clear gain"), (-0.2, 0, "no clear gain"), (-0.2, -0.01, "loss")],
)
def test_a_gain_or_a_loss_needs_the_whole_interval_on_one_side_of_zero(low, high, verdict):
    assert Gain(mean=(low + high) / 2, low=low, high=high).verdict == verdict


@pytest.mark.fast
def test_a_small_data_set_weighs_as_much_as_a_large_one():
    assert paired_gain([[1] * 10, [0] * 90]).mean == 0.5


@pytest.mark.fast
def test_an_example_counts_once_however_many_models_answer_it():
    right = {"set": {"a": 1, "b": 1}}
    wrong = {"set": {"a": 0, "b": 0}}
    assert gain_between(new=[right, wrong], old=[wrong, wrong]) == paired_gain([[0.5, 0.5]])


@pytest.mark.fast
def test_four_times_the_examples_detect_half_the_gain():
    assert smallest_detectable_gain([49]) == pytest.approx(0.2, abs=1e-3)
    assert smallest_detectable_gain([4 * 49]) == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize(("test_size", "trials"), [(30, 1), (100, 1), (500, 1), (100, 5)])
def test_with_no_true_gain_the_verdict_is_seldom_gain(test_size, trials):
    assert share_of_gain_verdicts(test_size, true_gain=0, trials=trials) <= 0.05


def test_a_large_true_gain_is_found():
    assert share_of_gain_verdicts(test_size=500, true_gain=0.1) > 0.9
