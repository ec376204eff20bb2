"""Names each task of a harness's thread pools by its place in the order of submission.

The name goes into the cache key of the task's model calls. So if several threads send the same prompt, each gets the
same one of the replies in every replay, whichever of them comes first. This runs in a worker.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass
class _Task:
    name: str
    submitted: int = 0  # The tasks that it has submitted in its turn.


_current: ContextVar[_Task | None] = ContextVar("task", default=None)


def begin_command() -> None:
    """Start to count anew, in the thread that calls `learn` or `solve`."""
    _current.set(_Task(""))


def current_name() -> str:
    """Return a name such as "3", or "3.1" for a task of a task. Outside a pool it is empty."""
    task = _current.get()
    return task.name if task else ""


def name_tasks_of_thread_pools() -> None:
    from concurrent.futures import ThreadPoolExecutor

    original_submit = ThreadPoolExecutor.submit

    def submit(pool: ThreadPoolExecutor, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        parent = _current.get() or _Task("")
        parent.submitted += 1
        name = f"{parent.name}.{parent.submitted}".lstrip(".")

        def run_under_its_name() -> Any:
            _current.set(_Task(name))
            return function(*arguments, **named)

        return original_submit(pool, run_under_its_name)

    ThreadPoolExecutor.submit = submit  # type: ignore[assignment, method-assign]
