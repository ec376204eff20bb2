"""Runs a task that the user defined in Python: its examples, its grader and its tools."""

import asyncio
import inspect
import json
import traceback
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from metaharness import faults
from metaharness.data import splits
from metaharness.data.dataset import Dataset, Item
from metaharness.errors import Rejected, UserError
from metaharness.grading.grade import Grade
from metaharness.harness import Example
from metaharness.models.base import Strict, checked
from metaharness.tasks.base import Attempt, Resources, Service, Task
from metaharness.tasks.custom import definition
from metaharness.tasks.custom.definition import Score

_MAX_RESULT_MB = 4
_TOOLS_NOTE = "These tools raise `metaharness.harness.ToolError` on failure. Their calls are `tool` events."


class _ToolCall(Strict):
    name: str
    arguments: list[Any]
    named: dict[str, Any]


class Custom(Task):
    """Adapts the user's `metaharness.Task` to the protocol that the evaluator uses."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._first_search_item: Item | None = None

    @cached_property
    def defined(self) -> definition.Task:
        """The task as the user defined it."""
        return definition.find(self._path)

    @cached_property
    def _examples(self) -> dict[tuple[str, str], Example]:
        """The user's examples by input and target. They hold the notes that only the grader sees."""
        examples = chain(self.defined.examples, *self.defined.splits.values())
        return {(example.input, example.target): example for example in examples}

    @property
    def skill(self) -> str:
        lines = [Path(__file__).with_name("skill.md").read_text("utf-8")]
        if self.defined.tools:
            lines += ["", _TOOLS_NOTE, ""]
        for name, tool in self.defined.tools.items():
            description = " ".join((inspect.getdoc(tool) or "").split())
            lines.append(f"- `ctx.tools.{name}{inspect.signature(tool)}`: {description}")
        return "\n".join(lines) + "\n"

    @property
    def identity(self) -> dict[str, Any]:
        return {"tools": sorted(self.defined.tools)}

    def dataset(self, seed: int) -> Dataset:
        if self.defined.splits:
            items_by_split = {name: _to_items(examples) for name, examples in self.defined.splits.items()}
        else:
            items_by_split = splits.split(_to_items(self.defined.examples), seed)
        return Dataset(name="", splits=items_by_split)

    def prepare(self, dataset: Dataset) -> Dataset:
        self._first_search_item = next(iter(dataset.items("search")), None)
        return replace(dataset, instruction=dataset.instruction or self.defined.instruction, labels=self.defined.labels)

    def ballot(self, dataset: Dataset) -> Callable[[str], Hashable] | None:
        return splits.comparable

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        with ThreadPoolExecutor(max_workers=1) as self._thread:
            await self._check_grader(resources.gateway.provider.settings.patience)
            yield

    async def _check_grader(self, patience: float) -> None:
        """Raise UserError if the grader fails on a correct answer, before a whole search is spent on scores of zero."""
        item = self._first_search_item
        if item is None:
            return
        grade = await faults.retry_grader(lambda: self.grade(item.target, item), patience)
        if grade.error:
            raise UserError(f"The task's grade function fails on a target: {grade.error.splitlines()[-1]}. Mend it.")

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        async def call_tool(request: dict[str, Any]) -> Any:
            call = checked(_ToolCall, request)
            if call.name not in self.defined.tools:
                raise Rejected(f"this task has no tool {call.name}; it has {sorted(self.defined.tools)}")
            try:
                returned = await self._call_user_code(self.defined.tools[call.name], *call.arguments, **call.named)
                result_json = json.dumps(returned, default=str)
                if len(result_json) > _MAX_RESULT_MB * 1024 * 1024:
                    raise ValueError(f"the result is over {_MAX_RESULT_MB} MB")
            except Exception as error:
                message = f"{type(error).__name__}: {error}"
                attempt.record("tool", **dict(call), error=message)
                raise Rejected(message) from error
            result = json.loads(result_json, parse_constant=str)  # NaN and Infinity are not JSON, so they become text.
            attempt.record("tool", **dict(call), result=result)
            return result

        return {"tools": call_tool}

    async def grade(self, answer: str, item: Item) -> Grade:
        if self.defined.grade is None:
            return await super().grade(answer, item)
        try:
            example = self._examples.get((item.input, item.target), Example(item.input, item.target))
            score = _to_score(await self._call_user_code(self.defined.grade, answer, example))
            if not 0 <= float(score.value) <= 1:
                raise ValueError(f"{score.value} is not a score from 0 to 1")
        except Exception as error:
            if faults.is_passing(error):
                raise
            return Grade(0, error=traceback.format_exc().strip())
        return Grade(float(score.value), str(score.feedback))

    async def _call_user_code(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        """Call the grader or a tool on the task's one thread. If it is an async function, await its result."""

        def call() -> Any:
            try:
                return function(*arguments, **named)
            except (SystemExit, StopIteration) as error:  # Either would break the event loop.
                raise RuntimeError(repr(error)) from error

        result = await asyncio.get_running_loop().run_in_executor(self._thread, call)
        if inspect.isawaitable(result):
            return await result
        return result


def _to_items(examples: list[Example]) -> list[Item]:
    return [Item(f"{number:04}", example.input, example.target) for number, example in enumerate(examples, 1)]


def _to_score(returned: Any) -> Score:
    """Convert what a grader returned, which is a `Score`, a pair of a number and feedback, or a number."""
    if isinstance(returned, Score):
        return returned
    if isinstance(returned, tuple):
        return Score(*returned)
    return Score(returned)
