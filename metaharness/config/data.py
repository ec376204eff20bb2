"""Loads the data sets of a run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from metaharness.config import must_pass
from metaharness.config.objects import build
from metaharness.config.settings import Recipe, Settings
from metaharness.data import sources, splits
from metaharness.data.dataset import MUST_PASS, SPLITS, Dataset
from metaharness.data.images import dataset_with_images
from metaharness.errors import UserError
from metaharness.tasks.base import Task


@dataclass(frozen=True)
class RunData:
    """A run's data sets, at each of the three stages of their preparation."""

    whole: Sequence[Dataset]  # As their sources give them.
    prepared: Sequence[Dataset]  # Without what cannot be graded, and without training texts that another split has.
    sampled: Sequence[Dataset]  # Cut down to `data.sample`. Harnesses are evaluated on these.


def load_data(settings: Settings, task: Task) -> RunData:
    read = [replace(dataset, reader_version=settings.reader_version) for dataset in read_datasets(settings, task)]
    cases = must_pass.read_cases(settings.data, read[0], task)
    if cases and len(read) > 1:
        raise UserError("data.must_pass needs a single data set: remove it, or name only one.")
    whole = [
        replace(dataset, splits={name: dataset.items(name) for name in dataset.splits if name != MUST_PASS})
        for dataset in read
    ]
    prepared = [task.prepare(dataset) for dataset in whole]
    if cases:
        with_cases = must_pass.with_cases(prepared[0], whole[0], cases, task)
        if not settings.smoke.running:  # That checks the cases, but has to end with a winner.
            prepared = [with_cases]
    prepared = [dataset_with_images(dataset, _image_folders(settings)) for dataset in prepared]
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
    return [replace(_read_dataset(recipe, task), name=name) for name, recipe in settings.data.sets.items()]


def _read_dataset(recipe: Recipe, task: Task) -> Dataset:
    is_user_s_file = recipe.get("_target_") == f"{sources.__name__}.{sources.user_files.__name__}"
    if is_user_s_file:
        recipe = recipe | {"needs_targets": task.needs_targets(recipe["grader"] or "")}
    dataset: Dataset = build(recipe, "data")
    return dataset


def _image_folders(settings: Settings) -> list[Path]:
    """An image's path may start from the data, from the must-pass cases, from the task's file or from here."""
    named = [settings.data.path, settings.data.must_pass, settings.task.recipe.get("path")]
    paths = [Path(path) for path in named if path]
    return [*(path if path.is_dir() else path.parent for path in paths), Path.cwd()]


def _check_own_examples(dataset: Dataset) -> None:
    """Raise `UserError` if a task's own code has made examples that would be scored wrongly, or not at all."""
    for split, items in dataset.splits.items():
        if split not in (*SPLITS, MUST_PASS):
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
