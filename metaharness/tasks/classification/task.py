"""The classification task, which also serves any file of inputs and targets."""

import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from metaharness.data import sources
from metaharness.data.dataset import Dataset, Item
from metaharness.data.splits import normalise
from metaharness.errors import UserError, require_extra
from metaharness.grading import math_answers
from metaharness.grading.grade import Grade
from metaharness.grading.judge import Judge
from metaharness.grading.math_grader import MathGrader, can_compare
from metaharness.grading.rules import GRADERS, fields, is_one_number, label_set
from metaharness.models.base import Model, Provider
from metaharness.tasks.base import Attempt, Episode, Resources, Task

_HERE = Path(__file__).parent
_MOST_LABELS = 300
_INSTRUCTIONS = {  # For each grader that a user's file may name.
    "label": "Classify the text. Reply with its label and nothing else.",
    "label_set": "Reply with all the labels that apply, joined by semicolons, and nothing else.",
    "exact": "Reply with the answer and nothing else.",
    "numeric": "Reply with the number and nothing else.",
    "math": r"Solve the problem, and put the final answer in \boxed{}.",
    "json": "Reply with one JSON object and nothing else.",
    "judge": "Answer as well as you can.",
}
_RUBRIC = "You grade a response. It is correct if it says the same as the reference answer, in whatever words."


class Classification(Task):
    def __init__(self, judge: Provider | None = None, rubric: str | None = None) -> None:
        self._judge_model, self._rubric = judge, rubric or _RUBRIC

    @property
    def skill(self) -> str:
        return (_HERE / "skill.md").read_text("utf-8")

    @property
    def identity(self) -> dict[str, Any]:
        return {"judge": self._judge_model and [self._judge_model.identity, self._rubric]}

    @property
    def models(self) -> Mapping[str, Model]:
        return {"task.judge": self._judge_model} if self._judge_model else {}

    def prepare(self, dataset: Dataset) -> Dataset:
        grader = dataset.grader or ("judge" if self._judge_model else "label")
        if grader not in {*GRADERS, *_INSTRUCTIONS}:
            raise UserError(f"There is no grader {grader!r}: set data.grader to one of {', '.join(_INSTRUCTIONS)}.")
        if grader == "judge" and not self._judge_model:
            raise UserError("data.grader=judge needs a model: add task.judge=anthropic, or another, and task.rubric.")
        if grader == "math":
            require_extra("math", "math_verify")
        dataset = replace(dataset, instruction=dataset.instruction or _INSTRUCTIONS.get(grader, ""), grader=grader)
        if grader in ("numeric", "json", "math"):
            return _gradable(dataset, {"numeric": is_one_number, "json": fields, "math": can_compare}[grader])
        if grader == "label_set":
            return _with_label_sets(dataset)
        return _with_labels(dataset) if grader == "label" else dataset

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        self._judge = self._judge_model and Judge(resources.gateway.with_model(self._judge_model, "judge"))
        self._algebra = MathGrader(resources.sandbox, resources.hidden)
        try:
            yield
        finally:
            await self._algebra.close()

    def ballot(self, dataset: Dataset) -> Callable[[str], Hashable] | None:
        return math_answers.ballot if dataset.grader == "math" else GRADERS.get(dataset.grader)

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        async def grade(answer: str) -> Grade:
            if dataset.grader == "judge" and self._judge:
                facts = {"Task": dataset.instruction, "Input": item.input, "Reference answer": item.target}
                return await self._judge.grade(self._rubric, facts, answer, attempt.record)
            if dataset.grader == "math":
                return await self._algebra.grade(item.target, answer)
            if dataset.grader == "json":
                wanted = fields(item.target)
                wrong = sorted(name for name, _ in wanted - fields(answer))
                return Grade(1 - len(wrong) / len(wanted), f"wrong or missing: {', '.join(wrong)}" * bool(wrong))
            read = GRADERS[dataset.grader]
            return Grade(float(bool(answer.strip()) and read(answer) == read(item.target)))

        yield Episode(grade)


def starter(seed: int) -> Dataset:
    instruction = "Route this message to a bike-share help desk. Reply with its label and nothing else."
    dataset = sources.user_files(str(_HERE / "starter.jsonl"), None, None, "utf-8", instruction, "label", seed)
    return replace(
        dataset, notes=["These examples are model-written and model-labelled: a demonstration, not a benchmark."]
    )


def _gradable(dataset: Dataset, read: Callable[[str], object]) -> Dataset:
    """Without the examples whose target the grader cannot read."""
    read = cache(read)  # Parsing a formula is slow.
    kept = {split: [item for item in items if read(item.target)] for split, items in dataset.splits.items()}
    lost = [item for items in dataset.splits.values() for item in items if not read(item.target)]
    if not lost:
        return dataset
    told = f"data.grader={dataset.grader} cannot read {len(lost)} target(s), such as {lost[0].target[:60]!r}"
    if dataset.grader == "numeric" and (odd := [item.target for item in lost if re.search(r"\d[, ]\d", item.target)]):
        raise UserError(f"The target {odd[0][:60]!r} is not one number: write a point for decimals, and no spaces.")
    if not kept["search"]:
        raise UserError(f"{told}: choose another grader, or another data.target.")
    ungraded = {split: len(dataset.items(split)) - len(items) for split, items in kept.items()}
    return replace(dataset, splits=kept, ungraded=ungraded, notes=[*dataset.notes, f"{told}. They are left out."])


def _with_label_sets(dataset: Dataset) -> Dataset:
    sets = [label_set(item.target) for items in dataset.splits.values() for item in items]
    labels = sorted({label for each in sets for label in each})
    if all(len(each) <= 1 for each in sets) and (odd := [label for label in labels if "," in label]):
        raise UserError(f"The target {odd[0][:60]!r} would be one label: join labels with ;, or use data.grader=label.")
    listed = f" The labels are: {'; '.join(labels)}." * (len(labels) <= min(_MOST_LABELS, len(sets) / 2))
    return replace(dataset, instruction=dataset.instruction + listed)


def _with_labels(dataset: Dataset) -> Dataset:
    """Give each label its commonest spelling, and publish the list unless it would amount to the answers."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for items in dataset.splits.values():
        for item in items:
            spellings[normalise(item.target)][" ".join(item.target.split())] += 1
    names = {key: max(sorted(counts), key=counts.__getitem__) for key, counts in spellings.items()}
    splits = {
        split: [replace(item, target=names[normalise(item.target)]) for item in items]
        for split, items in dataset.splits.items()
    }
    closed = len(names) <= min(_MOST_LABELS, sum(map(len, splits.values())) / 2)
    hint = ["Most targets differ, so they are not listed as labels; data.grader names other graders."] * (not closed)
    labels = [names[key] for key in sorted(names)] if closed else []
    return replace(dataset, splits=splits, labels=labels, notes=[*dataset.notes, *hint])
