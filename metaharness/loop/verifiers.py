"""Finds the tasks on which every harness fails because the verifier is broken."""

import json
from collections.abc import Iterable
from pathlib import Path

from metaharness.data.dataset import Dataset, Item
from metaharness.evaluation.evaluate import run_concurrently
from metaharness.evaluation.session import Bench
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.storage import json_line, write_atomically
from metaharness.tasks.base import HasVerifiers


async def find_broken(
    bench: Bench, split: str, evaluations: Iterable[Path], private: Path, reporter: Reporter
) -> dict[str, str]:
    """The reason for each broken verifier, by its task's id. `evaluations` are folders with scores on `split`.

    Only a task that nobody has passed is checked, and only once in a run.
    """
    task = bench.task
    if bench.smoke or not isinstance(task, HasVerifiers):
        return {}
    outcomes = [outcome for folder in evaluations for outcome in read_outcomes(folder)]
    tried = {(outcome.dataset, outcome.example) for outcome in outcomes}
    passed = {(outcome.dataset, outcome.example) for outcome in outcomes if outcome.score}
    unsolved = [
        (dataset, item)
        for dataset in bench.datasets
        for item in dataset.items(split)
        if (dataset.name, item.id) in tried - passed
    ]
    file = private / "verifiers.json"
    faults: dict[str, str] = json.loads(file.read_bytes()) if file.exists() else {}

    async def check(dataset: Dataset, item: Item) -> None:
        async with bench.turns.take(0):
            faults[_name(dataset, item)] = await task.verifier_fault(dataset, item)
        write_atomically(file, json_line(faults, indent=2))

    with reporter.step("checking the verifiers of tasks that nobody has passed", 0, ""):
        await run_concurrently(check(dataset, item) for dataset, item in unsolved if _name(dataset, item) not in faults)
    return {item.id: faults[_name(dataset, item)] for dataset, item in unsolved if faults[_name(dataset, item)]}


def describe(broken: dict[str, str]) -> list[str]:
    if not broken:
        return []
    reasons = [f"The verifier of {task} looks broken: {reason}." for task, reason in broken.items()]
    advice = f"To leave them out of a new run, set data.exclude=[{','.join(broken)}]."
    return [*reasons, f"Such tasks score 0 for every harness, and say nothing about any. {advice}"]


def _name(dataset: Dataset, item: Item) -> str:
    return f"{dataset.name}/{item.id}"
