"""The classes with which a user defines a task in Python, and the function that finds that task."""

import copy
import inspect
import json
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from metaharness.data.dataset import Item
from metaharness.errors import UserError
from metaharness.harness import Example, is_conversation

Examples = Iterable[Example | tuple[Any, Any] | Mapping[str, Any] | str]


@dataclass(frozen=True)
class Score:
    """What a grader may return, to give feedback as well as a number."""

    value: float  # From 0 to 1.
    feedback: str = ""  # Goes into the trace, where the proposer reads it.
    metrics: Mapping[str, float] = field(default_factory=dict)  # More figures, by name. Each is averaged.


class Task:
    """Examples, and how to grade an answer.

    `examples` are split for you; or give `search` and `test`, and optionally `train` and `select`. Each example is an
    `Example`, a pair, or a mapping with `input` and `target`, whose other keys are hidden fields. Inputs and targets
    may be any JSON value. `grade(answer, example)` returns a number from 0 to 1, a bool or a `Score`, and with it
    targets are optional. If it has a third parameter, it gets a `TaskContext`. With no `grade`, answers are compared as
    labels.

    A harness calls `tools` as `ctx.tools.NAME`. `environment` is a class, which is made anew for each example as
    `environment(example)`, and whose public methods are tools too. `metric(targets, answers)` scores a whole split. A
    winner has to get every example in `must_pass` right.

    By default the grader and the tools run in the host, one call at a time, on one thread that is not the caller's.
    """

    def __init__(
        self,
        examples: Examples = (),
        grade: Callable[..., Any] | None = None,
        *,
        instruction: str = "",
        labels: Sequence[str] = (),
        tools: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]] = (),
        train: Examples = (),
        search: Examples = (),
        select: Examples = (),
        test: Examples = (),
        must_pass: Examples = (),
        metric: str | Callable[..., float] = "mean",
        environment: type | None = None,
    ) -> None:
        self.grade = grade
        self.instruction = instruction
        self.labels = list(labels)
        self.tools = tools_by_name(tools)
        self.metric = metric
        self.environment = environment
        self.must_pass = _to_examples(must_pass)
        if environment is not None and not inspect.isclass(environment):
            raise UserError("environment is not a class: give the class itself, so that each example gets its own.")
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
        for example in [*self.examples, *self.must_pass, *(example for split in splits.values() for example in split)]:
            if example.target is None and grade is None:
                raise UserError(f"{str(example.input)[:60]!r} is not an example: give (input, target), or a grader.")

    @property
    def all_tools(self) -> dict[str, Callable[..., Any]]:
        """The tools, and the public methods of the environment."""
        methods = inspect.getmembers(self.environment, inspect.isfunction) if self.environment else []
        return {name: method for name, method in methods if not name.startswith("_")} | self.tools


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


def example_of(item: Item) -> Example:
    """Return an example as the user's code gets it. An environment may change its hidden fields, so it gets a copy."""
    notes = copy.deepcopy(item.notes) if item.hidden_hash else item.notes
    return Example(item.input_value, item.target_value, notes=dict(notes))


def _to_examples(examples: Examples) -> list[Example]:
    if isinstance(examples, str):
        raise UserError(f"{examples[:80]!r} is not a list of examples: read the file yourself, or use data=file.")
    return [_with_json_values(_to_example(example)) for example in examples]


def _to_example(given: object) -> Example:
    match given:
        case Example():
            return given
        case str():
            return Example(given)
        case {"input": input, **others}:
            target = others.pop("target", None)
            return Example(input, target, notes={str(key): value for key, value in others.items()})
        case {"messages": [*earlier, {"role": "assistant", "content": reply}], **others}:
            return Example(earlier, reply, notes={str(key): value for key, value in others.items()})
        case list() if is_conversation(given):
            return Example(given)
        case (input, target):
            return Example(input, target)
    raise UserError(f"{str(given)[:80]} is not an example: give (input, target), or a mapping with those keys.")


def _with_json_values(example: Example) -> Example:
    """Return the example with its input and its target as plain JSON. A path becomes text, and an array a list."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise TypeError(f"a {type(value).__name__} is no JSON value")

    try:
        input, target = json.loads(json.dumps([example.input, example.target], default=convert, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UserError(f"{str(example.input)[:60]!r} is not an example ({error}): give JSON values.") from error
    if input is None:
        raise UserError(f"The example with the target {str(target)[:60]!r} has no input: give it one.")
    return replace(example, input=input, target=target)
