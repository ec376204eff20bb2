"""The interval of a gain covers the true gain, and the verdict seldom errs."""

import math
import random

import pytest
from bench_verdict import DESIGNS, Design, gain_rate, gain_rate_in_macro_f1

from metaharness.data.dataset import Dataset, Item
from metaharness.heldout.statistics import Gain, gain_between, smallest_detectable_gain


def gain_of(*datasets, inputs=None):
    """Return the gain, given the difference in score on each example of each data set."""
    new = {name: dict(enumerate(differences)) for name, differences in enumerate(datasets)}
    old = {name: dict.fromkeys(examples, 0) for name, examples in new.items()}
    return gain_between([new], [old], inputs)


@pytest.mark.fast
@pytest.mark.parametrize("sizes", [[30], [100], [10, 60, 200]])
@pytest.mark.parametrize(("wins", "losses"), [(0.15, 0.15), (0.02, 0.02), (0.2, 0.05)])
def test_the_interval_covers_the_true_gain(sizes, wins, losses):
    rng = random.Random(0)
    ties = 1 - wins - losses
    true_gain = wins - losses
    covered = 0
    for _ in range(300):
        gain = gain_of(*[rng.choices([1, -1, 0], [wins, losses, ties], k=size) for size in sizes])
        if gain.low <= true_gain <= gain.high:
            covered += 1
    assert covered >= 0.92 * 300  # 95%, less the error of so few draws.


@pytest.mark.fast
def test_on_many_distinct_examples_the_interval_is_close_to_the_textbook_one():
    gain = gain_of([1] * 30 + [-1] * 10 + [0] * 160)
    half_width = 1.96 * math.sqrt((40 / 200 - 0.1**2) / 200)
    assert gain.mean == pytest.approx(0.1)
    assert gain.low == pytest.approx(0.1 - half_width, abs=3e-3)
    assert gain.high == pytest.approx(0.1 + half_width, abs=3e-3)


@pytest.mark.fast
def test_a_few_examples_that_agree_are_no_clear_gain():
    assert gain_of([1, 1]).verdict == "no clear gain"
    assert gain_of([1] * 5 + [0] * 45).verdict == "no clear gain"
    assert gain_of([0] * 50).verdict == "no clear gain"


@pytest.mark.fast
def test_a_small_rise_in_every_fractional_score_is_a_gain():
    assert gain_of([0.03] * 50).verdict == "gain"
    assert gain_of([-0.03] * 50).verdict == "loss"


@pytest.mark.fast
def test_copies_of_an_input_make_the_interval_no_narrower():
    differences = [1] * 8 + [-1] * 3 + [0] * 29
    inputs = {(0, row): row % 40 for row in range(600)}
    once = gain_of(differences)
    fifteen_times = gain_of(differences * 15, inputs=inputs)
    assert fifteen_times.low == pytest.approx(once.low)
    assert fifteen_times.high == pytest.approx(once.high)


@pytest.mark.fast
def test_winning_the_one_text_that_fills_half_the_file_is_no_clear_gain():
    inputs = {(0, row): max(row, 99) for row in range(200)}
    assert gain_of([1] * 100 + [0] * 100, inputs=inputs).verdict == "no clear gain"


@pytest.mark.fast
@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0.01, 0.2, "gain"), (0, 0.2, "no clear gain"), (-0.2, 0, "no clear gain"), (-0.2, -0.01, "loss")],
)
def test_a_gain_or_a_loss_needs_the_whole_interval_on_one_side_of_zero(low, high, verdict):
    assert Gain(mean=(low + high) / 2, low=low, high=high).verdict == verdict


@pytest.mark.fast
def test_a_small_data_set_weighs_as_much_as_a_large_one():
    assert gain_of([1] * 10, [0] * 90).mean == pytest.approx(0.5)


@pytest.mark.fast
def test_an_example_counts_once_however_many_models_answer_it():
    right = {"set": dict.fromkeys(range(20), 1)}
    wrong = {"set": dict.fromkeys(range(20), 0)}
    assert gain_between(new=[right, wrong], old=[wrong, wrong]) == gain_of([0.5] * 20)


def detectable_with(texts):
    items = [Item(id=str(number), input=text, target="yes") for number, text in enumerate(texts)]
    return smallest_detectable_gain([Dataset("set", {"test": items})], "test")


@pytest.mark.fast
def test_four_times_the_examples_detect_half_the_gain_unless_they_are_copies():
    texts = [f"text {number}" for number in range(4 * 49)]
    assert detectable_with(texts[:49]) == pytest.approx(0.2, abs=1e-3)
    assert detectable_with(texts) == pytest.approx(0.1, abs=1e-3)
    assert detectable_with(texts[:49] * 4) == pytest.approx(0.2, abs=1e-3)


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
def test_with_no_true_gain_the_verdict_is_seldom_gain(design):
    repeats = 1000
    simulation_error = math.sqrt(0.025 * 0.975 / repeats)
    assert gain_rate(design, true_gain=0, repeats=repeats) <= 0.025 + 3 * simulation_error


def test_a_gain_in_macro_f1_is_seldom_false_and_a_large_one_is_found():
    assert gain_rate_in_macro_f1(examples=100, labels=10, true_gain=0, repeats=300) <= 0.05
    assert gain_rate_in_macro_f1(examples=100, labels=10, true_gain=0.25, repeats=50) > 0.8


def test_a_large_true_gain_is_found():
    assert gain_rate(Design("500 examples", (500,)), true_gain=0.1, repeats=200) > 0.9
