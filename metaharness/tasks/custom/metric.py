"""Adapts a user's function to a `Metric`."""

import inspect
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from metaharness.data.dataset import Dataset
from metaharness.grading import metrics
from metaharness.grading.metrics import GradedAnswer, Metric, MetricError
from metaharness.tasks.custom.definition import example_of

# A function whose parameters have these names gets those lists. Any other gets the targets, and then the answers.
_COLUMNS: dict[str, Callable[[GradedAnswer], Any]] = {
    **dict.fromkeys(("targets", "y_true"), lambda graded: graded.item.target_value),
    **dict.fromkeys(("answers", "predictions", "y_pred"), lambda graded: graded.answer),
    "scores": lambda graded: graded.score,
    "examples": lambda graded: example_of(graded.item),
}


def as_metric(given: str | Callable[..., float]) -> Metric | None:
    if isinstance(given, str):
        return metrics.built_in(given)
    function = given
    columns = _columns_for(function)
    one_at_a_time = threading.Lock()

    def compute(answers: Sequence[GradedAnswer], dataset: Dataset) -> float:
        try:
            with one_at_a_time:
                value = float(function(*([_COLUMNS[name](graded) for graded in answers] for name in columns)))
        except Exception as error:
            raise MetricError(f"{type(error).__name__}: {error}"[:300]) from error
        if not -1 <= value <= 1:  # A correlation may be negative.
            raise MetricError(f"it returned {value}, and not a score from -1 to 1")
        return value

    name = getattr(getattr(function, "func", function), "__name__", "")  # A `partial` has it in its `func`.
    return Metric(name if name.isidentifier() else "metric", compute)


def _columns_for(function: Callable[..., float]) -> list[str]:
    with suppress(ValueError, TypeError):
        parameters = inspect.signature(function).parameters.values()
        required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
        if required and all(name in _COLUMNS for name in required):
            return required
    return ["targets", "answers"]
