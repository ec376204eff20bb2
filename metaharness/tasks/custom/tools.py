"""Serves a harness's calls to the user's tools, and keeps one example's environment."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from metaharness.errors import Rejected, UserError
from metaharness.models.base import Strict, checked
from metaharness.tasks.base import Attempt
from metaharness.tasks.custom import definition
from metaharness.tasks.custom.context import TaskContext, new_timer, raise_any_interruption
from metaharness.tasks.custom.user_code import UserThreads, takes_context

_MAX_RESULT_MB = 4


class _ToolCall(Strict):
    name: str
    arguments: list[Any]
    named: dict[str, Any]


class ToolService:
    """The tools of one attempt at an example, or of one harness's learning."""

    def __init__(
        self, task: definition.Task, attempt: Attempt, context: TaskContext, threads: UserThreads, seconds: float | None
    ) -> None:
        self._task = task
        self._attempt = attempt
        self._context = context
        self._threads = threads
        self._seconds = seconds

    async def __call__(self, request: dict[str, Any]) -> Any:
        call = checked(_ToolCall, request)
        tool = await self._find(call.name)
        timer = new_timer(self._context, self._seconds)
        try:
            returned = await self._threads.call(partial(tool, *call.arguments, **call.named), timer)
            result_json = json.dumps(returned, default=str)
            if len(result_json) > _MAX_RESULT_MB * 1024 * 1024:
                raise ValueError(f"the result is over {_MAX_RESULT_MB} MB")
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            self._attempt.record("tool", **dict(call), error=message, seconds=round(timer.seconds, 3))
            raise Rejected(message) from error
        finally:
            self._attempt.cost.add(timer.seconds)
            raise_any_interruption(self._context)
        result = json.loads(result_json, parse_constant=str)  # NaN and Infinity are not JSON, so they become text.
        self._attempt.record("tool", **dict(call), result=result, seconds=round(timer.seconds, 3))
        return result

    async def environment(self) -> Any:
        """Return this example's environment, which is made when it is first needed, or None if there is none."""
        environment_class = self._task.environment
        item = self._attempt.item
        if self._context.environment is not None or environment_class is None or item is None:
            return self._context.environment
        arguments: list[Any] = [definition.example_of(item)]
        if takes_context(environment_class, after=1):
            arguments.append(self._context)
        timer = new_timer(self._context, self._seconds)
        try:
            self._context.environment = await self._threads.call(partial(environment_class, *arguments), timer)
        except Exception as error:  # No harness has had a part in this.
            raise_any_interruption(self._context)
            cause = f"{type(error).__name__}: {error}"
            raise UserError(f"The task's environment cannot be made for {item.input[:60]!r} ({cause}).") from error
        return self._context.environment

    async def _find(self, name: str) -> Callable[..., Any]:
        if name in self._task.tools:
            return self._task.tools[name]
        if name not in self._task.all_tools:
            raise Rejected(f"this task has no tool {name}; it has {sorted(self._task.all_tools)}")
        environment = await self.environment()
        if environment is None:
            raise Rejected(f"the tool {name} belongs to one example, so only solve can call it")
        method: Callable[..., Any] = getattr(environment, name)
        return method


def describe_tools(task: definition.Task) -> list[str]:
    """Return a line of the proposer's skill for each tool."""
    lines = []
    for name, tool in task.all_tools.items():
        signature = inspect.signature(tool)
        description = " ".join((inspect.getdoc(tool) or "").split())
        if name not in task.tools:
            _self, *parameters = signature.parameters.values()
            signature = signature.replace(parameters=parameters)
            description += " It works on this example's own state, so only `solve` can call it."
        lines.append(f"- `ctx.tools.{name}{signature}`: {description.strip()}")
    return lines
