"""Prepares a data set's targets for its grader: lists their labels, and leaves out those that cannot be graded."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from metaharness.data.dataset import Dataset
from metaharness.data.splits import normalise
from metaharness.errors import UserError
from metaharness.grading.rules import label_set

_MAX_LISTED_LABELS = 300
_MAX_LISTED_KEYS = 30


def keys_of_targets(dataset: Dataset) -> list[str]:
    """Return the keys of the targets that are JSON objects, outside the held-out splits."""
    items = [*dataset.items("train"), *dataset.items("search")]
    objects = [item.target_value for item in items if isinstance(item.target_value, dict)]
    return list(dict.fromkeys(key for target in objects for key in target))[:_MAX_LISTED_KEYS]


def check_shapes(dataset: Dataset, grader: str) -> None:
    """Raise `UserError` if structured targets are not of the shape that the grader compares."""
    if not dataset.has_json_targets or grader == "judge":
        return
    for items in dataset.splits.values():
        for item in items:
            if isinstance(item.target_value, dict) != (grader == "json"):
                problem = "is no JSON object" if grader == "json" else "is a JSON object"
                raise UserError(
                    f"The target {item.target[:60]!r} {problem}, so data.grader={grader} cannot compare it: "
                    "correct it, or choose another grader."
                )


def with_labels(dataset: Dataset) -> Dataset:
    """Give each label its commonest spelling, and publish the list of labels unless it would amount to the answers."""
    targets = _all_targets(dataset)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for target in targets:
        spelling = " ".join(target.split())
        spellings[normalise(target)][spelling] += 1
    names = {label: _commonest(counts) for label, counts in spellings.items()}

    splits = {}
    for split, items in dataset.splits.items():
        splits[split] = [replace(item, target=names[normalise(item.target)]) for item in items]

    notes = list(dataset.notes)
    labels = []
    if _should_list(label_count=len(names), example_count=len(targets)):
        labels = [names[label] for label in sorted(names)]
    else:
        notes.append("Most targets differ, so they are not listed as labels; data.grader names other graders.")
    return replace(dataset, splits=splits, labels=labels, notes=notes)


def with_label_sets(dataset: Dataset) -> Dataset:
    """Add the list of labels to the instruction. Raise UserError if the targets seem to join labels with commas."""
    label_sets = [label_set(target) for target in _all_targets(dataset)]
    labels = sorted(set[str]().union(*label_sets))
    labels_with_commas = [label for label in labels if "," in label]
    no_target_has_several = all(len(target_labels) <= 1 for target_labels in label_sets)
    if labels_with_commas and no_target_has_several:
        example = labels_with_commas[0][:60]
        raise UserError(f"The target {example!r} would be one label: join labels with ;, or use data.grader=label.")
    if not _should_list(label_count=len(labels), example_count=len(label_sets)):
        return dataset
    return replace(dataset, instruction=f"{dataset.instruction} The labels are: {'; '.join(labels)}.")


def without_ungradable(dataset: Dataset, can_read: Callable[[str], object]) -> Dataset:
    """Leave out the examples whose target the grader cannot read. Raise UserError if no search example is left."""
    can_read = cache(can_read)  # Parsing a formula is slow.
    unreadable = [target for target in _all_targets(dataset) if not can_read(target)]
    if not unreadable:
        return dataset
    if dataset.grader == "numeric":
        for target in unreadable:
            if re.search(r"\d[, ]\d", target):  # A decimal comma, or a space between thousands.
                raise UserError(f"The target {target[:60]!r} is not one number: write a point for decimals.")

    splits = {}
    ungraded = {}
    for split, items in dataset.splits.items():
        splits[split] = [item for item in items if can_read(item.target)]
        ungraded[split] = len(items) - len(splits[split])
    problem = f"data.grader={dataset.grader} cannot read {len(unreadable)} target(s), such as {unreadable[0][:60]!r}"
    if not splits["search"]:
        raise UserError(f"{problem}: choose another grader, or another data.target.")
    return replace(dataset, splits=splits, ungraded=ungraded, notes=[*dataset.notes, f"{problem}. They are left out."])


def _all_targets(dataset: Dataset) -> list[str]:
    targets = []
    for items in dataset.splits.values():
        targets += [item.target for item in items]
    return targets


def _commonest(counts: Counter[str]) -> str:
    """Return the commonest spelling. Among equals it is the first in sorted order, whatever the order of the rows."""
    return max(sorted(counts), key=lambda spelling: counts[spelling])


def _should_list(label_count: int, example_count: int) -> bool:
    """Return whether there are few enough labels to show. If most targets differ, a list would give the answers."""
    return label_count <= min(_MAX_LISTED_LABELS, example_count / 2)
