"""The classification task, which also serves any file of inputs and targets."""

from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from metaharness.data import sources
from metaharness.data.dataset import Dataset, Item
from metaharness.errors import UserError, require_extra
from metaharness.grading import math_answers
from metaharness.grading.grade import Grade
from metaharness.grading.judge import Judge
from metaharness.grading.math_grader import MathGrader, can_compare
from metaharness.grading.rules import GRADERS, fields, is_one_number
from metaharness.harness.values import as_json_text, as_text, is_conversation
from metaharness.models.base import Model, Provider
from metaharness.tasks.base import Attempt, Episode, Resources, Task
from metaharness.tasks.classification import targets

_HERE = Path(__file__).parent
# The default instruction for each grader that `data.grader` may name for a user's file.
_INSTRUCTIONS = {
    "label": "Classify the text. Reply with its label and nothing else.",
    "label_set": "Reply with all the labels that apply, joined by semicolons, and nothing else.",
    "exact": "Reply with the answer and nothing else.",
    "numeric": "Reply with the number and nothing else.",
    "math": r"Solve the problem, and put the final answer in \boxed{}.",
    "json": "Reply with one JSON object and nothing else.",
    "judge": "Answer as well as you can.",
}
_RUBRIC = "You grade a response. It is correct if it says the same as the reference answer, in whatever words."
_PARTIAL_RUBRIC = "You grade a response, by how much of the reference answer it says, in whatever words."
_CONVERSATION_INSTRUCTION = "Write the assistant's next turn, and nothing else."


class Classification(Task):
    """Grades each answer with its data set's grader: a rule, the math grader or a judge."""

    def __init__(self, judge: Provider | None = None, rubric: str | None = None, partial_credit: bool = False) -> None:
        if partial_credit and judge is None:
            raise UserError("task.partial_credit needs a model: add task.judge=anthropic, or another, and task.rubric.")
        self._judge_model = judge
        self._has_own_rubric = bool(rubric)
        self._rubric = rubric or (_PARTIAL_RUBRIC if partial_credit else _RUBRIC)
        self._partial_credit = partial_credit

    @property
    def skill(self) -> str:
        return (_HERE / "skill.md").read_text("utf-8")

    @property
    def identity(self) -> dict[str, Any]:
        if self._judge_model is None:
            return {"judge": None}
        identity: dict[str, Any] = {"judge": [self._judge_model.identity, self._rubric]}
        if self._partial_credit:
            identity["partial_credit"] = True
        return identity

    @property
    def models(self) -> Mapping[str, Model]:
        return {"task.judge": self._judge_model} if self._judge_model else {}

    def needs_targets(self, grader: str) -> bool:
        is_judged = grader == "judge" or (not grader and self._judge_model is not None)
        return not (is_judged and self._has_own_rubric)

    def takes_json_answers(self, dataset: Dataset) -> bool:
        return dataset.grader == "json" or super().takes_json_answers(dataset)

    def prepare(self, dataset: Dataset) -> Dataset:
        grader = dataset.grader or self._default_grader(dataset)
        targets.check_shapes(dataset, grader)
        if grader not in {*GRADERS, *_INSTRUCTIONS}:
            raise UserError(f"There is no grader {grader!r}: set data.grader to one of {', '.join(_INSTRUCTIONS)}.")
        if grader == "judge" and not self._judge_model:
            raise UserError("data.grader=judge needs a model: add task.judge=anthropic, or another, and task.rubric.")
        if grader == "math":
            require_extra("math", "math_verify")
        dataset = replace(
            dataset, instruction=dataset.instruction or _default_instruction(dataset, grader), grader=grader
        )
        version = dataset.reader_version
        match grader:
            case "label":
                return targets.with_labels(dataset)
            case "label_set":
                return targets.with_label_sets(dataset)
            case "numeric":
                return targets.without_ungradable(dataset, can_read=partial(is_one_number, reader_version=version))
            case "json":
                return targets.without_ungradable(dataset, can_read=fields)
            case "math":
                return targets.without_ungradable(dataset, can_read=partial(can_compare, reader_version=version))
        return dataset

    def _default_grader(self, dataset: Dataset) -> str:
        if self._judge_model:
            return "judge"
        return "json" if targets.keys_of_targets(dataset) else "label"

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        self._judge = None
        if self._judge_model:
            self._judge = Judge(resources.gateway.with_model(self._judge_model, "judge"), self._partial_credit)
        self._math_grader = MathGrader(resources.sandbox, resources.hidden)
        try:
            yield
        finally:
            await self._math_grader.close()

    def ballot(self, dataset: Dataset) -> Callable[[str], Hashable] | None:
        return math_answers.ballot if dataset.grader == "math" else GRADERS.get(dataset.grader)

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        async def grade(given: Any) -> Grade:
            answer = as_json_text(given)
            if dataset.grader == "judge" and self._judge:
                facts = {
                    "Task": dataset.instruction,
                    "Input": as_text(item.input_value),
                    "Reference answer": item.target,
                }
                return await self._judge.grade(self._rubric, facts, response=answer, record=attempt.record)
            return await self._grade_by_rule(dataset.grader, item, answer)

        yield Episode(grade)

    async def regrade(self, dataset: Dataset, item: Item, answer: str) -> Grade | None:
        return (
            None if dataset.grader == "judge" else await self._grade_by_rule(dataset.grader, item, as_json_text(answer))
        )

    async def _grade_by_rule(self, grader: str, item: Item, answer: str) -> Grade:
        if grader == "math":
            return await self._math_grader.grade_against_any(item.accepted_answers, answer)
        if grader == "json":
            return _grade_json(answer, item.target)
        read = GRADERS[grader]
        is_correct = bool(answer.strip()) and read(answer) in [read(target) for target in item.accepted_answers]
        return Grade(float(is_correct))


def _default_instruction(dataset: Dataset, grader: str) -> str:
    keys = targets.keys_of_targets(dataset)
    if grader == "json" and keys:
        return f"{_INSTRUCTIONS['json']} Its keys are: {', '.join(keys)}."
    conversations = [item.input_value for item in dataset.items("search") if is_conversation(item.input_value)]
    if conversations and all(messages[0]["role"] in ("system", "developer") for messages in conversations):
        return ""  # Each brings its own.
    if conversations and grader in ("label", "judge"):
        return _CONVERSATION_INSTRUCTION
    return _INSTRUCTIONS.get(grader, "")


def _grade_json(answer: str, target: str) -> Grade:
    """Score an answer by the share of the target's fields that it has right."""
    expected = fields(target)
    wrong_names = sorted(name for name, _ in expected - fields(answer))
    feedback = f"wrong or missing: {', '.join(wrong_names)}" if wrong_names else ""
    return Grade(1 - len(wrong_names) / len(expected), feedback)


def starter(seed: int) -> Dataset:
    """Return the help-desk messages that come with this task."""
    dataset = sources.user_files(
        path=str(_HERE / "starter.jsonl"),
        input=None,
        target=None,
        encoding="utf-8",
        instruction="Route this message to a bike-share help desk. Reply with its label and nothing else.",
        grader="label",
        seed=seed,
    )
    note = "These examples are model-written and model-labelled: a demonstration, not a benchmark."
    return replace(dataset, notes=[note])
