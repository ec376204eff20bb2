"""Metrics of a whole split, and the interval of a gain in one."""

import random

import bench_verdict
import numpy
import pytest
from sklearn import metrics as sklearn_metrics

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import UserError
from metaharness.grading import metrics
from metaharness.grading.metrics import GradedAnswer
from metaharness.heldout.statistics import gain_between, gain_in_metric
from metaharness.tasks.custom.metric import as_metric

pytestmark = pytest.mark.fast

TARGETS = ["a"] * 6 + ["b"] * 3 + ["c"]
ANSWERS = ["a", "a", "a", "a", "b", "a", "a", "b", "b", "a"]


def score(metric, targets, answers, grader="label"):
    items = [Item(str(number), f"text {number}", target) for number, target in enumerate(targets)]
    graded = [
        GradedAnswer(item, answer, float(answer == item.target)) for item, answer in zip(items, answers, strict=True)
    ]
    return as_metric(metric).compute(graded, Dataset("set", {}, grader=grader))


def test_the_built_in_metrics_have_the_values_that_are_worked_out_by_hand():
    assert score("macro_f1", TARGETS, ANSWERS) == pytest.approx((10 / 13 + 2 / 3 + 0) / 3)
    assert score("balanced_accuracy", TARGETS, ANSWERS) == pytest.approx((5 / 6 + 2 / 3 + 0) / 3)
    assert score("micro_f1", TARGETS, ANSWERS) == pytest.approx(0.7)


def test_the_benchmark_computes_the_same_macro_f1():
    as_numbers = [numpy.array(["abc".index(label) for label in labels]) for labels in (TARGETS, ANSWERS)]
    assert bench_verdict.macro_f1(*as_numbers) == pytest.approx(score("macro_f1", TARGETS, ANSWERS))


def test_stray_replies_are_misses_and_no_classes_of_their_own():
    assert score("macro_f1", ["a", "a", "b", "b"], ["a", "I wonder", "b", "Sorry"]) == pytest.approx(2 / 3)


def test_sets_of_labels_are_scored_label_by_label():
    assert score("micro_f1", ["a;b", "b"], ["a", "b;z"], "label_set") == pytest.approx(2 / 3)
    assert score("macro_f1", ["a;b", "b"], ["a", "b;z"], "label_set") == pytest.approx((1 + 2 / 3) / 2)


def test_a_user_s_function_gets_what_its_parameters_name():
    assert score(sklearn_metrics.accuracy_score, TARGETS, ANSWERS) == 0.7
    assert score(lambda truth, guess: truth.count("a") / guess.count("a"), TARGETS, ANSWERS) == 6 / 7
    assert score(lambda answers, targets: targets.count("a") / answers.count("a"), TARGETS, ANSWERS) == 6 / 7
    assert score(lambda scores, examples: scores[0] / len(examples), TARGETS, ANSWERS) == 0.1


def test_a_metric_is_checked_before_it_is_used():
    dataset = Dataset("set", {"search": [Item("1", "x", "3"), Item("2", "y", "4")]})
    with pytest.raises(UserError, match="ZeroDivisionError"):
        metrics.check(as_metric(lambda targets, answers: 1 / 0), dataset)
    with pytest.raises(UserError, match="not a score from -1 to 1"):
        metrics.check(as_metric(lambda targets, answers: 87.5), dataset)
    assert "an empty answer" in metrics.check(as_metric(lambda targets, answers: 1 / int(answers[0])), dataset)


def test_for_the_mean_the_jackknife_gives_the_ordinary_interval():
    rng = random.Random(0)
    differences = {("set", str(row)): rng.choice([-1, 0, 0, 1, 1]) for row in range(80)}
    inputs = {key: rng.randrange(50) for key in differences}
    new = {"set": {example: difference for (_, example), difference in differences.items()}}
    ordinary = gain_between([new], [{"set": dict.fromkeys(new["set"], 0)}], inputs)
    jackknifed = gain_in_metric(lambda keys: sum(differences[key] for key in keys) / len(keys), inputs)
    assert jackknifed.low == pytest.approx(ordinary.low)
    assert jackknifed.high == pytest.approx(ordinary.high)
