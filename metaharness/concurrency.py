"""Runs coroutines at the same time."""

import asyncio
import sys
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def run_concurrently(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Return the results, in order. The first error cancels the rest, and is raised as itself and not in a group."""
    if sys.version_info >= (3, 13):
        return await _run_in_group(coroutines)
    # Before Python 3.13, an error leaves the task that opened the group counted as cancelled. A later Ctrl-C or
    # timeout in that task then ends in a bare `CancelledError`. So the group is opened by a task of its own.
    return await asyncio.create_task(_run_in_group(coroutines))


async def _run_in_group(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as errors:
        first_error = errors.exceptions[0]
        raise first_error from first_error.__cause__
    return [task.result() for task in tasks]
