"""Adds the must-pass cases to a run's data. A winner has to get them all right, and they count in no score."""

from collections.abc import Sequence
from dataclasses import replace

from metaharness.config.settings import DataSettings
from metaharness.data import sources
from metaharness.data.dataset import MUST_PASS, Dataset, Item
from metaharness.data.splits import comparable
from metaharness.errors import UserError
from metaharness.tasks.base import Task


def read_cases(data: DataSettings, dataset: Dataset, task: Task) -> list[Item]:
    """Return the cases that the task brings, and those in `data.must_pass`, which is read as the data itself is."""
    cases = list(dataset.items(MUST_PASS))
    if data.must_pass:
        own = data.model_extra or {}
        cases += sources.must_pass_cases(
            data.must_pass,
            input=own.get("input"),
            target=own.get("target"),
            encoding=own.get("encoding", "utf-8"),
            grader=dataset.grader,
            structured=own.get("structured", dataset.has_json_inputs or dataset.has_json_targets),
            needs_targets=task.needs_targets(dataset.grader),
        )
    return [replace(case, id=f"{number:04}") for number, case in enumerate(cases, 1)]


def with_cases(prepared: Dataset, whole: Dataset, cases: Sequence[Item], task: Task) -> Dataset:
    """Raise `UserError` for a case that no harness could pass. The proposer sees them, so no score may use them."""
    labels = {comparable(label) for label in prepared.labels}
    for case in cases:
        if labels and comparable(case.target) not in labels:
            raise UserError(f"A must-pass case has the target {case.target[:60]!r}, which is no label: correct it.")
    gradable = task.prepare(replace(whole, splits={**whole.splits, MUST_PASS: cases})).items(MUST_PASS)
    if len(gradable) < len(cases):
        raise UserError(f"The grader cannot read the target of {len(cases) - len(gradable)} must-pass case(s).")

    seen = {comparable(case.whole_input) for case in cases}
    splits = dict(prepared.splits)
    removed = 0
    for name in splits.keys() & {"search", "select", "test"}:
        splits[name] = [item for item in prepared.items(name) if comparable(item.whole_input) not in seen]
        removed += len(prepared.items(name)) - len(splits[name])
    notes = list(prepared.notes)
    if removed:
        notes.append(f"Removed {removed} example(s) that are also must-pass cases.")
    return replace(prepared, splits=splits | {MUST_PASS: gradable}, notes=notes)
