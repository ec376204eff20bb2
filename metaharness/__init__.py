"""Finds better harnesses for a frozen language model. docs/own-task.md shows these names at work."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from metaharness.api import Candidate, Loaded, Run, Verdict, load, search, test
    from metaharness.errors import BudgetSpent, HarnessError, Outage, UserError
    from metaharness.harness import Example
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
    "UserError",
    "Verdict",
    "load",
    "search",
    "test",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import each name when it is first used, since every worker imports this package and needs none of them."""
        if name in __all__:
            for module_name in ("errors", "harness", "tasks.custom.definition", "api"):
                module = import_module(f"metaharness.{module_name}")
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module 'metaharness' has no attribute {name!r}")
