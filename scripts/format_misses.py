"""Finds the misses in which the right answer was there, in a form that was not accepted."""

import re
from collections.abc import Sequence
from pathlib import Path

from metaharness.data.dataset import Dataset
from metaharness.grading.math_answers import final_answer
from metaharness.grading.numbers import numbers_in, value_of
from metaharness.runs.experience import failures_in


def format_misses(folder: Path, datasets: Sequence[Dataset]) -> list[str]:
    """Return each such miss of the evaluation in `folder`, as DATASET/EXAMPLE."""
    labels = {dataset.name: dataset.labels for dataset in datasets}
    found = []
    for miss in failures_in(folder):
        target = str(miss["target"])
        if labels[miss["dataset"]]:
            is_format_miss = names_only(target, miss["reply"] or "", labels[miss["dataset"]])
        else:
            is_format_miss = ends_in_number(target, str(miss["answer"] or ""))
        if is_format_miss:
            found.append(f"{miss['dataset']}/{miss['example']}")
    return found


def ends_in_number(target: str, solution: str) -> bool:
    """Return whether the target is a number in the solution's final answer, or the last number of all."""
    value = value_of(target)
    return value is not None and value in [*numbers_in(final_answer(solution)), *numbers_in(solution)[-1:]]


def names_only(target: str, reply: str, labels: Sequence[str]) -> bool:
    """Return whether a reply names the target and no other label, whatever its case and punctuation."""
    return [label for label in labels if _as_words(label) in _as_words(reply)] == [target]


def _as_words(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.casefold())
    return f" {' '.join(words)} "
