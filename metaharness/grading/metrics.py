"""Metrics: the score of a whole split, where that is not the mean of its examples' scores."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from metaharness.data.dataset import Dataset, Item
from metaharness.data.splits import comparable
from metaharness.errors import UserError
from metaharness.grading.rules import GRADERS
from metaharness.harness.values import as_json_text

MEAN = "mean"
# Where there are no targets, a user's grader and metric are tried on these.
ANSWERS_OF_EACH_TYPE: tuple[Any, ...] = ("An answer.", "1", {}, [], 1)
_GRADERS_OF_SETS = ("label_set", "charges")


class GradedAnswer(NamedTuple):
    item: Item
    answer: Any  # It is "" if the harness failed.
    score: float


class MetricError(Exception):
    """A user's metric has raised, or has returned no score."""


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[[Sequence[GradedAnswer], Dataset], float]  # It may raise `MetricError`.


def built_in(name: str) -> Metric | None:
    """Return the metric of this name, or None for the mean, which needs no answers."""
    metrics: dict[str, Callable[..., float]] = {
        "macro_f1": partial(_f1, average="macro"),
        "micro_f1": partial(_f1, average="micro"),
        "balanced_accuracy": _balanced_accuracy,
    }
    if name == MEAN:
        return None
    if name not in metrics:
        raise UserError(f"There is no metric {name!r}: choose from {', '.join([MEAN, *metrics])}.")
    return Metric(name, metrics[name])


def check(metric: Metric, dataset: Dataset) -> str:
    """Raise `UserError` if a metric cannot score a data set. Return a warning if it cannot take an empty answer."""
    items = dataset.items("search")
    if not all(item.target for item in items):
        return _check_without_targets(metric, dataset)
    right = [GradedAnswer(item, item.target_value, 1) for item in items]
    try:
        metric.compute(right, dataset)
    except MetricError as error:
        raise UserError(f"The metric {metric.name} fails even on correct answers ({error}): mend it.") from error
    try:
        metric.compute([GradedAnswer(items[0], "", 0), *right[1:]], dataset)
    except MetricError as error:
        return (
            f"Warning: the metric {metric.name} fails on an empty answer ({error}). A harness scores 0 if the metric "
            "fails on its answers, and an example on which it raises has an empty one."
        )
    return ""


def _check_without_targets(metric: Metric, dataset: Dataset) -> str:
    """No correct answer is known, so the metric is surely at fault only if it fails alike on every type of answer."""
    errors = []
    for answer in ANSWERS_OF_EACH_TYPE:
        try:
            metric.compute([GradedAnswer(item, answer, 1) for item in dataset.items("search")], dataset)
        except MetricError as error:
            errors.append(str(error))
        else:
            return ""
    if len(set(errors)) == 1:
        raise UserError(f"The metric {metric.name} fails on answers of any type ({errors[0]}): mend it.")
    return (
        f"Warning: the metric {metric.name} fails on made-up answers ({errors[0]}). "
        "A harness scores 0 if the metric fails on its answers."
    )


def _f1(answers: Sequence[GradedAnswer], dataset: Dataset, *, average: str) -> float:
    """The macro average is over the labels that are targets in the split, so a stray reply is no class of its own."""
    from sklearn.metrics import f1_score
    from sklearn.preprocessing import MultiLabelBinarizer

    targets, predictions = _targets_and_predictions(answers, dataset)
    if dataset.grader in _GRADERS_OF_SETS:
        counted_sets = targets if average == "macro" else targets + predictions
        labels = sorted(set().union(*counted_sets))
        # With one column, scikit-learn would take the matrix for a plain list of labels. So there is a spare one.
        binarizer = MultiLabelBinarizer(classes=[*labels, None])
        true = binarizer.fit_transform([target.intersection(labels) for target in targets])
        predicted = binarizer.transform([prediction.intersection(labels) for prediction in predictions])
        return float(f1_score(true, predicted, labels=range(len(labels)), average=average, zero_division=0))
    true, predicted = _numbered(targets, predictions)
    counted = sorted(set(true)) if average == "macro" else None
    with warnings.catch_warnings(action="ignore"):  # It warns if there are many classes for the examples.
        return float(f1_score(true, predicted, labels=counted, average=average, zero_division=0))


def _balanced_accuracy(answers: Sequence[GradedAnswer], dataset: Dataset) -> float:
    from sklearn.metrics import balanced_accuracy_score

    with warnings.catch_warnings(action="ignore"):  # It warns of an answer that is no target.
        return float(balanced_accuracy_score(*_numbered(*_targets_and_predictions(answers, dataset))))


def _targets_and_predictions(answers: Sequence[GradedAnswer], dataset: Dataset) -> tuple[list[Any], list[Any]]:
    """Read both as the grader does. An answer counts as the target if, and only if, the grader accepted it."""
    targets = []
    predictions = []
    for item, answer, score in answers:
        if not item.target:
            raise MetricError("it needs a target for each example")
        target = _read(dataset.grader, item.target)
        prediction = target if score >= 1 else _read(dataset.grader, as_json_text(answer))
        if score < 1 and prediction == target:
            prediction = _read(dataset.grader, "")
        targets.append(target)
        predictions.append(prediction)
    return targets, predictions


@lru_cache(maxsize=16_384)  # An interval computes a metric hundreds of times over.
def _read(grader: str, text: str) -> Any:
    return GRADERS.get(grader, comparable)(text)


def _numbered(targets: Sequence[Any], predictions: Sequence[Any]) -> tuple[list[int], list[int]]:
    numbers = {label: number for number, label in enumerate(dict.fromkeys([*targets, *predictions]))}
    return [numbers[label] for label in targets], [numbers[label] for label in predictions]
