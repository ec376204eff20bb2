"""The classes with which a user defines a task in Python, and the function that finds that task."""

import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaharness.errors import UserError
from metaharness.harness import Example

Examples = Iterable[Example | tuple[str, str] | Mapping[str, Any]]


@dataclass(frozen=True)
class Score:
    """What a grader may return, to give feedback as well as a number."""

    value: float  # From 0 to 1.
    feedback: str = ""  # Goes into the trace, where the proposer reads it.


class Task:
    """Examples, and how to grade an answer.

    `examples` are split for you; or give `search` and `test`, and optionally `train` and `select`. Each example is an
    `Example`, a pair of texts, or a mapping with `input` and `target`. `grade(answer, example)` returns a number from 0
    to 1, a bool or a `Score`; by default answers are compared as labels. A harness calls `tools` as `ctx.tools.NAME`.
    The grader and the tools run in the host, one call at a time, on one thread that is not the caller's.
    """

    def __init__(
        self,
        examples: Examples = (),
        grade: Callable[[str, Example], float | Score] | None = None,
        *,
        instruction: str = "",
        labels: Sequence[str] = (),
        tools: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]] = (),
        train: Examples = (),
        search: Examples = (),
        select: Examples = (),
        test: Examples = (),
    ) -> None:
        self.grade = grade
        self.instruction = instruction
        self.labels = list(labels)
        self.tools = tools_by_name(tools)
        if isinstance(labels, str):
            raise UserError("labels is one string: give a list of them.")
        self.examples = _to_examples(examples)
        splits = {
            "train": _to_examples(train),
            "search": _to_examples(search),
            "select": _to_examples(select),
            "test": _to_examples(test),
        }
        self.splits = {name: members for name, members in splits.items() if members}
        if self.examples and self.splits:
            raise UserError("A Task takes examples, which it splits, or splits of your own: not both.")


# The task that was passed to the Python API. It is used in place of a file.
TASK_FROM_PYTHON: ContextVar[Task | None] = ContextVar("task", default=None)


def tools_by_name(
    tools: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]],
) -> dict[str, Callable[..., Any]]:
    """Return the tools by their names. Raise UserError if a name could not be called as `ctx.tools.NAME`."""
    named = dict(tools) if isinstance(tools, Mapping) else {getattr(tool, "__name__", ""): tool for tool in tools}
    for name in named:
        if not name.isidentifier() or name.startswith("_"):
            raise UserError(f"{name!r} cannot name a tool: give tools as a dict, with plain names.")
    return named


def find(path: str | None) -> Task:
    """Return the task that the Python API was given, or else the `task` that a file defines.

    The file runs as a script would, with its own folder on the import path.
    """
    given = TASK_FROM_PYTHON.get()
    if given:
        return given
    if path is None:
        raise UserError("This task is defined in Python: pass it as task=, or set task.path to a file that defines it.")
    file = Path(path).absolute()
    if not file.is_file():
        raise UserError(f"{file} does not exist: correct task.path, or start from `metaharness init DIR`.")
    sys.path.append(str(file.parent))
    try:
        task = runpy.run_path(str(file)).get("task")
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        location = f"{file}, line {frames[-1].lineno}" if frames else str(file)
        raise UserError(f"{location}: {type(error).__name__}: {error}") from error
    if not isinstance(task, Task):
        raise UserError(f"{file} defines no task: add `task = metaharness.Task(...)`.")
    return task


def _to_examples(examples: Examples) -> list[Example]:
    return [_to_example(example) for example in examples]


def _to_example(given: object) -> Example:
    match given:
        case Example(str(input), str(target)):
            return given
        case (str(input), str(target)):
            return Example(input, target)
        case {"input": str(input), "target": str(target), **notes}:
            return Example(input, target, notes={str(key): value for key, value in notes.items()})
    raise UserError(f"{str(given)[:80]} is not an example: give (input, target), both as strings.")
