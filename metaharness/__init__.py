"""Finds better harnesses for a frozen language model. docs/own-task.md shows these names at work."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from metaharness.api import Candidate, Loaded, Run, Verdict, load, search, test
    from metaharness.errors import BudgetSpent, HarnessError, Outage, UserError
    from metaharness.harness import Example
    from metaharness.tasks.custom.context import TaskContext
    from metaharness.tasks.custom.definition import Score, Task

__all__ = [
    "BudgetSpent",
    "Candidate",
    "Example",
    "HarnessError",
    "Loaded",
    "Outage",
    "Run",
    "Score",
    "Task",
    "TaskContext",
    "UserError",
    "Verdict",
    "load",
    "search",
    "test",
]


class _Package(ModuleType):
    """The type of this module."""

    def __getattr__(self, name: str) -> object:
        """Import a public name when it is first used, since every worker imports this package and needs none."""
        if name in __all__:
            for module_name in ("errors", "harness", "tasks.custom.definition", "tasks.custom.context", "api"):
                module = import_module(f"metaharness.{module_name}")
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module 'metaharness' has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        """Keep `metaharness.search` the public function. Python would set it to the subpackage, on importing that."""
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
