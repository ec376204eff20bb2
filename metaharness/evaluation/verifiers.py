"""Finds the terminal tasks on which every harness fails because the task's own verifier is broken."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from metaharness.concurrency import run_concurrently
from metaharness.data.dataset import Dataset, Item
from metaharness.evaluation.evaluator import Evaluator
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.storage import json_line, write_atomically
from metaharness.tasks.base import HasVerifiers


async def find_broken(
    evaluator: Evaluator, split: str, evaluation_folders: Iterable[Path], private: Path, reporter: Reporter
) -> dict[str, str]:
    """Return what is wrong with each broken verifier, by the id of its task.

    Only a task that was tried in `evaluation_folders`, and passed in none, is checked. What is found is kept in the
    run's `private` folder, so that no task is checked twice.
    """
    task = evaluator.task
    if not isinstance(task, HasVerifiers):
        return {}
    if evaluator.max_episode_calls:
        return {}  # The trials were cut short, so it is no surprise that none passed.

    outcomes = [outcome for folder in evaluation_folders for outcome in read_outcomes(folder)]
    never_passed = {outcome.key for outcome in outcomes} - {outcome.key for outcome in outcomes if outcome.score}
    suspects = {
        f"{dataset.name}/{item.id}": (dataset, item)
        for dataset in evaluator.datasets
        for item in dataset.items(split)
        if (dataset.name, item.id) in never_passed
    }
    file = private / "verifiers.json"
    faults: dict[str, str] = json.loads(file.read_bytes()) if file.exists() else {}  # Empty for a sound verifier.

    async def check(name: str, dataset: Dataset, item: Item) -> None:
        async with evaluator.workers.slots.take():
            faults[name] = await task.verifier_fault(dataset, item)
        write_atomically(file, json_line(faults, indent=2))

    with reporter.step("checking the verifiers of tasks that nobody has passed", 0, ""):
        await run_concurrently(check(name, *suspects[name]) for name in suspects if name not in faults)
    return {item.id: faults[name] for name, (_, item) in suspects.items() if faults[name]}


def describe(broken: Mapping[str, str]) -> list[str]:
    """Return sentences that tell the user of broken verifiers, and how to leave their tasks out."""
    if not broken:
        return []
    reasons = [f"The verifier of {task} looks broken: {reason}." for task, reason in broken.items()]
    advice = f"To leave them out of a new run, set data.exclude=[{','.join(broken)}]."
    return [*reasons, f"Such tasks score 0 for every harness, and say nothing about any. {advice}"]
