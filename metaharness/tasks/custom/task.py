"""The user's task, as the host serves it."""

import asyncio
import inspect
import json
import traceback
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from metaharness.data import splits
from metaharness.data.dataset import Dataset, Item
from metaharness.errors import Rejected, UserError
from metaharness.grading.grade import Grade
from metaharness.harness import Example
from metaharness.models.base import Strict, checked
from metaharness.tasks.base import Attempt, Resources, Service, Task
from metaharness.tasks.custom import definition
from metaharness.tasks.custom.definition import Score

_RESULT_BYTES = 4 << 20


class _Call(Strict):
    name: str
    arguments: list[Any]
    named: dict[str, Any]


class Custom(Task):
    def __init__(self, path: str | None) -> None:
        self._path = path
        self._sample: Item | None = None

    @cached_property
    def defined(self) -> definition.Task:
        return definition.find(self._path)

    @cached_property
    def _examples(self) -> dict[tuple[str, str], Example]:
        """As the user gave them, with the notes that only the grader sees."""
        return {(e.input, e.target): e for each in (self.defined.examples, *self.defined.splits.values()) for e in each}

    @property
    def skill(self) -> str:
        tools = [
            f"- `ctx.tools.{name}{inspect.signature(tool)}`: {' '.join((inspect.getdoc(tool) or '').split())}"
            for name, tool in self.defined.tools.items()
        ]
        offered = [
            "",
            "These tools raise `metaharness.harness.ToolError` on failure. Their calls are `tool` events.",
            "",
        ]
        return "\n".join([Path(__file__).with_name("skill.md").read_text("utf-8"), *offered * bool(tools), *tools, ""])

    @property
    def identity(self) -> dict[str, Any]:
        return {"tools": sorted(self.defined.tools)}

    def dataset(self, seed: int) -> Dataset:
        def items(examples: list[Example]) -> list[Item]:
            return [Item(f"{at:04}", each.input, each.target) for at, each in enumerate(examples, 1)]

        given = {name: items(examples) for name, examples in self.defined.splits.items()}
        return Dataset("", given or splits.split(items(self.defined.examples), seed))

    def prepare(self, dataset: Dataset) -> Dataset:
        self._sample = next(iter(dataset.items("search")), None)
        return replace(dataset, instruction=dataset.instruction or self.defined.instruction, labels=self.defined.labels)

    def ballot(self, dataset: Dataset) -> Callable[[str], Hashable] | None:
        return splits.normalise

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        with ThreadPoolExecutor(1) as self._thread:
            # A grader that cannot work would cost a search of zeros.
            if self._sample and (error := (await self.grade(self._sample.target, self._sample)).error):
                raise UserError(f"The task's grade function fails on a target: {error.splitlines()[-1]}. Mend it.")
            yield

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        async def serve(arguments: dict[str, Any]) -> Any:
            call = checked(_Call, arguments)
            if call.name not in self.defined.tools:
                raise Rejected(f"this task has no tool {call.name}; it has {sorted(self.defined.tools)}")
            try:
                result = await self._call(self.defined.tools[call.name], *call.arguments, **call.named)
                text = json.dumps(result, default=str)
                if len(text) > _RESULT_BYTES:
                    raise ValueError(f"the result is over {_RESULT_BYTES >> 20} MB")
            except Exception as error:
                attempt.record("tool", **dict(call), error=f"{type(error).__name__}: {error}")
                raise Rejected(f"{type(error).__name__}: {error}") from error
            attempt.record("tool", **dict(call), result=(result := json.loads(text, parse_constant=str)))
            return result

        return {"tools": serve}

    async def grade(self, answer: str, item: Item) -> Grade:
        if self.defined.grade is None:
            return await super().grade(answer, item)
        pair = item.input, item.target
        try:
            given = await self._call(self.defined.grade, answer, self._examples.get(pair, Example(*pair)))
            score = given if isinstance(given, Score) else Score(*given) if isinstance(given, tuple) else Score(given)
            if not 0 <= float(score.value) <= 1:
                raise ValueError(f"{score.value} is not a score from 0 to 1")
        except Exception:
            return Grade(0, error=traceback.format_exc().strip())
        return Grade(float(score.value), str(score.feedback))

    async def _call(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        def call() -> Any:
            try:
                return function(*arguments, **named)
            except (SystemExit, StopIteration) as error:  # Either would break the event loop.
                raise RuntimeError(repr(error)) from error

        result = await asyncio.get_running_loop().run_in_executor(self._thread, call)
        return await result if inspect.isawaitable(result) else result
