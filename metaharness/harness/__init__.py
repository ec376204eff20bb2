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
from metaharness.harness.values import as_text, is_conversation, read_json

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
    "as_text",
    "is_conversation",
    "read_answer",
    "read_json",
]
