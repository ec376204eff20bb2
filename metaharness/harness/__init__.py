"""Everything that a harness imports. This package needs only the standard library, so a worker starts quickly."""

from metaharness.harness.answers import read_answer
from metaharness.harness.context import (
    Context,
    Example,
    Hit,
    ModelError,
    Range,
    Reply,
    ShellResult,
    TaskInfo,
    ToolError,
)
from metaharness.harness.text import TextIndex

__all__ = [
    "Context",
    "Example",
    "Hit",
    "ModelError",
    "Range",
    "Reply",
    "ShellResult",
    "TaskInfo",
    "TextIndex",
    "ToolError",
    "read_answer",
]
