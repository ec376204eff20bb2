"""Loads the data sets of a run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from metaharness.config.objects import build
from metaharness.config.settings import Settings
from metaharness.data import splits
from metaharness.data.dataset import SPLITS, Dataset
from metaharness.errors import UserError
from metaharness.tasks.base import Task


@dataclass(frozen=True)
class RunData:
    """A run's data sets, at each of the three stages of their preparation."""

    whole: Sequence[Dataset]  # As their sources give them.
    prepared: Sequence[Dataset]  # Without what cannot be graded, and without training texts that another split has.
    sampled: Sequence[Dataset]  # Cut down to `data.sample`. Harnesses are evaluated on these.


def load_data(settings: Settings, task: Task) -> RunData:
    whole = [replace(dataset, reader_version=settings.reader_version) for dataset in read_datasets(settings, task)]
    prepared = [task.prepare(dataset) for dataset in whole]
    for dataset in prepared:
        if not dataset.items("search"):
            raise UserError(f"{settings.data.path or dataset.name} has no search example that can be graded: add some.")
    if not settings.data.exact_splits:
        prepared = [splits.without_leaks(dataset) for dataset in prepared]

    # The data sets share each sample size equally.
    sizes = {str(split): max(1, size // len(prepared)) for split, size in (settings.data.sample or {}).items()}
    sampled = [splits.sample(dataset, sizes, settings.seed) for dataset in prepared]
    return RunData(whole, prepared, sampled)


def read_datasets(settings: Settings, task: Task) -> list[Dataset]:
    """Return the data sets that the settings name, or the task's own examples if they name none."""
    if not settings.data.sets:
        dataset = task.dataset(settings.seed)
        _check_own_examples(dataset)
        return [replace(dataset, name="own")]
    return [replace(build(recipe, "data"), name=name) for name, recipe in settings.data.sets.items()]


def _check_own_examples(dataset: Dataset) -> None:
    """Raise `UserError` if a task's own code has made examples that would be scored wrongly, or not at all."""
    for split, items in dataset.splits.items():
        if split not in SPLITS:
            raise UserError(f"The task's data has a split named {split!r}: use only {', '.join(SPLITS)}.")
        seen_ids = set()
        for item in items:
            if not re.fullmatch(r"\w[\w-]*", item.id) or item.id == "learn":  # It is the name of the example's trace.
                raise UserError(f"{item.id!r} cannot be the id of an example: use letters, digits and dashes.")
            if item.id in seen_ids:
                raise UserError(f"Two examples of the task's {split} split have the id {item.id!r}: give each its own.")
            seen_ids.add(item.id)


def evaluation_inputs(datasets: Sequence[Dataset]) -> dict[str, str]:
    """Return every input that is not for training, by DATASET/SPLIT/ID. A corpus must not give these away."""
    return {
        f"{dataset.name}/{split}/{item.id}": item.input
        for dataset in datasets
        for split in ("search", "select", "test")
        for item in dataset.items(split)
    }
