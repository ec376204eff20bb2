"""Runs a task that the user defined in Python: its examples, its grader and its tools."""

import math
import traceback
from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from metaharness import faults
from metaharness.data import splits
from metaharness.data.dataset import MUST_PASS, Dataset, Item
from metaharness.errors import UserError, last_line
from metaharness.grading.grade import Grade
from metaharness.grading.metrics import ANSWERS_OF_EACH_TYPE, Metric
from metaharness.harness import Example
from metaharness.models.base import Model, Provider, Strict
from metaharness.models.gateway import Scope
from metaharness.reporter import Reporter
from metaharness.storage import digest, json_line
from metaharness.tasks.base import Attempt, Episode, Resources, Service, Task
from metaharness.tasks.custom import definition
from metaharness.tasks.custom.code import source_of
from metaharness.tasks.custom.context import TaskContext, judge_refusal, new_timer, raise_any_interruption
from metaharness.tasks.custom.definition import Score
from metaharness.tasks.custom.metric import as_metric
from metaharness.tasks.custom.tools import ToolService, describe_tools
from metaharness.tasks.custom.user_code import UserThreads, takes_context

_SHAPES_TRIED = 8
_TOOLS_NOTE = "These tools raise `metaharness.harness.ToolError` on failure. Their calls are `tool` events."


class _CallLimits(Strict):
    """The `task.*` settings for calls to the user's code, which conf/task/custom.yaml explains."""

    grader_concurrency: PositiveInt | None = None
    grader_seconds: PositiveFloat | None = None
    tool_concurrency: PositiveInt | None = None
    tool_seconds: PositiveFloat | None = None


class Custom(Task):
    """Adapts the user's `metaharness.Task` to the protocol that the evaluator uses."""

    def __init__(self, path: str | None, judge: Provider | None = None, **call_limits: Any) -> None:
        self._path = path
        self._judge_model = judge
        self._limits = _CallLimits(**call_limits)

    @cached_property
    def defined(self) -> definition.Task:
        """The task as the user defined it."""
        return definition.find(self._path)

    @property
    def skill(self) -> str:
        lines = [Path(__file__).with_name("skill.md").read_text("utf-8")]
        if self.defined.all_tools:
            lines += ["", _TOOLS_NOTE, "", *describe_tools(self.defined)]
        return "\n".join(lines) + "\n"

    @property
    def identity(self) -> dict[str, Any]:
        identity: dict[str, Any] = {"tools": sorted(self.defined.all_tools)}
        if self._judge_model:
            identity["judge"] = self._judge_model.identity
        return identity

    @property
    def models(self) -> Mapping[str, Model]:
        return {"task.judge": self._judge_model} if self._judge_model else {}

    @property
    def metric(self) -> Metric | None:
        return as_metric(self.defined.metric)

    @property
    def code(self) -> Mapping[str, str]:
        defined = self.defined
        parts = {"the grader": defined.grade, "the metric": defined.metric, "the environment": defined.environment}
        parts |= {f"the tool {name}": tool for name, tool in defined.tools.items()}
        return {name: source_of(part) for name, part in parts.items() if callable(part)}

    def needs_targets(self, grader: str) -> bool:
        return self.defined.grade is None

    def takes_json_answers(self, dataset: Dataset) -> bool:
        return self.defined.grade is not None or super().takes_json_answers(dataset)

    def dataset(self, seed: int) -> Dataset:
        if self.defined.splits:
            items_by_split = {name: self._to_items(examples) for name, examples in self.defined.splits.items()}
        else:
            items_by_split = splits.split(self._to_items(self.defined.examples), seed)
        if self.defined.must_pass:
            items_by_split[MUST_PASS] = self._to_items(self.defined.must_pass)
        return Dataset(name="", splits=items_by_split)

    def prepare(self, dataset: Dataset) -> Dataset:
        instruction = dataset.instruction or self.defined.instruction
        grader = "judge" if self._judge_model else dataset.grader  # So that the estimate counts a call for each.
        return replace(dataset, instruction=instruction, labels=self.defined.labels, grader=grader)

    def ballot(self, dataset: Dataset) -> Callable[[str], Hashable] | None:
        # With an environment, what a harness did matters, and not what it answered.
        return None if self.defined.environment else splits.comparable

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        gateway = resources.gateway
        self._judge = gateway.with_model(self._judge_model, "judge") if self._judge_model else None
        self._patience = gateway.provider.settings.patience
        # By default the grader and the tools share one thread, as an SQLite connection needs.
        one_thread = UserThreads(None)
        limits = self._limits
        self._grader_threads = UserThreads(limits.grader_concurrency) if limits.grader_concurrency else one_thread
        self._tool_threads = UserThreads(limits.tool_concurrency) if limits.tool_concurrency else one_thread
        with closing(self._grader_threads), closing(self._tool_threads):
            for dataset in resources.datasets[:1]:
                for item in _one_of_each_shape(dataset):
                    attempt = Attempt(0, lambda *_, **__: None, gateway, item=item)
                    await self._check_grader(dataset, attempt, resources.reporter)
            yield

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        return {"tools": self._tools_for(attempt)}

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        tools = self._tools_for(attempt)
        await tools.environment()
        trace: list[dict[str, Any]] = []
        if self.defined.grade and takes_context(self.defined.grade, after=2):
            attempt.listeners.append(lambda event, fields: trace.append({"event": event, **fields}))

        async def grade_once(answer: Any) -> Grade:
            context = TaskContext(self._judge, Scope("judge"), attempt.record)
            context.trace = list(trace)
            context.environment = await tools.environment()
            return await self._grade(answer, item, context)

        async def grade(answer: Any) -> Grade:
            return await faults.retry_grader(partial(grade_once, answer), self._patience)

        yield Episode(grade, {"tools": tools})

    def _tools_for(self, attempt: Attempt) -> ToolService:
        context = TaskContext(self._judge, Scope("environment", attempt.seed), attempt.record, attempt.cost)
        return ToolService(self.defined, attempt, context, self._tool_threads, self._limits.tool_seconds)

    async def _check_grader(self, dataset: Dataset, attempt: Attempt, reporter: Reporter) -> None:
        """Raise UserError if the grader fails on a correct answer, before a whole search is spent on scores of zero."""
        item = attempt.item
        assert item
        answers = [item.target_value] if item.target else list(ANSWERS_OF_EACH_TYPE)
        if item.target and item.target_is_json:  # A target may only describe a good answer, which is then text.
            answers.append(item.target)
        errors = []
        for answer in answers:
            async with self.episode(dataset, item, attempt) as episode:
                grade = await episode.grade(answer)
            if not grade.error:
                return
            errors.append(last_line(grade.error))
        if item.target:
            raise UserError(f"The task's grade function fails on a target, {item.target[:60]!r}: {errors[0]}. Mend it.")
        if len(set(errors)) == 1:
            raise UserError(f"The task's grade function fails on an answer of any type: {errors[0]}. Mend it.")
        reporter.note(
            f"Warning: the task's grade function fails on made-up answers ({errors[0]}). "
            "An answer on which it fails scores 0."
        )

    async def _grade(self, answer: Any, item: Item, context: TaskContext) -> Grade:
        function = self.defined.grade
        if function is None:
            return await self.grade(answer, item)
        arguments = [answer, definition.example_of(item)]
        if takes_context(function, after=2):
            arguments.append(context)
        timer = new_timer(context, self._limits.grader_seconds)
        try:
            returned = await self._grader_threads.call(partial(function, *arguments), timer)
            grade = _to_grade(returned)
        except Exception as error:
            if faults.is_passing(error):
                raise
            return Grade(0, error=traceback.format_exc().strip())
        finally:
            raise_any_interruption(context)
        refusal = judge_refusal(context)
        return Grade(0, refusal, ungraded=True) if refusal else grade

    def _to_items(self, examples: Sequence[Example]) -> list[Item]:
        items = []
        for number, example in enumerate(examples, 1):
            item = replace(Item.of(f"{number:04}", example.input, example.target), notes=example.notes)
            if self.defined.environment and example.notes:
                item = replace(item, hidden_hash=_hash_of_notes(example.notes))
            items.append(item)
        return items


def _one_of_each_shape(dataset: Dataset) -> list[Item]:
    """Return an example for each type of target. Dicts with other keys count as another type."""
    by_shape: dict[object, Item] = {}
    for split in ("search", "select", "test", MUST_PASS):
        for item in dataset.items(split):
            target = item.target_value
            by_shape.setdefault(frozenset(target) if isinstance(target, dict) else type(target), item)
    return list(by_shape.values())[:_SHAPES_TRIED]


def _hash_of_notes(notes: Mapping[str, Any]) -> str:
    try:
        return digest(json_line(dict(sorted(notes.items()))).decode())[:16]
    except (TypeError, ValueError) as error:
        raise UserError(f"With an environment, an example's hidden fields must be JSON values ({error}).") from error


def _to_grade(returned: Any) -> Grade:
    """Convert what a grader returned, which is a `Score`, a pair of a number and feedback, or a number."""
    score = returned
    if not isinstance(returned, Score):
        score = Score(*returned) if isinstance(returned, tuple) else Score(returned)
    if not 0 <= float(score.value) <= 1:
        raise ValueError(f"{score.value} is not a score from 0 to 1")
    figures = {str(name): float(value) for name, value in score.metrics.items()}
    if not all(math.isfinite(value) for value in figures.values()):
        raise ValueError(f"the metrics {figures} are not all finite numbers")
    return Grade(float(score.value), str(score.feedback), metrics=figures)
