"""Finds a run's files again after its project has been moved."""

import os
import re
from pathlib import Path
from typing import Any

_LEVELS = 3  # A run lies at most this many folders below the top of its project, as in runs/study/arm.
# An absolute path that is a whole value, or stands after `=`, a space, a quote, a bracket or a comma.
_PATH_IN_A_COMMAND = re.compile(
    r"""
      (?<=') /[^']+
    | (?<=") /[^"]+
    | (?<![^\s=\[,]) /[^\s,\]'"]+
    """,
    re.VERBOSE,
)
_KEYS_OF_PATH_LISTS = ("notes", "runs", "also", "readable")  # In an override, such a list is one text.
_KEYS_OF_PATHS = ("path", "python", "must_pass", *_KEYS_OF_PATH_LISTS)


def relocated(value: Any, run_path: Path, key: str = "") -> Any:
    """Return stored settings, with each path that no longer exists replaced by its new place near the run, if any."""
    if isinstance(value, dict):
        return {name: relocated(inner, run_path, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [relocated(item, run_path, key) for item in value]
    if not isinstance(value, str):
        return value
    if key == "overrides":
        setting, equals_sign, text = value.partition("=")
        return setting + equals_sign + relocated(text, run_path, setting.rpartition(".")[2])
    if key == "_target_" and value.startswith("/"):
        file, colon, name = value.rpartition(":")
        return new_place(file, run_path) + colon + name
    if key in _KEYS_OF_PATHS and value.startswith("/"):
        return new_place(value, run_path)
    if key == "command" or key in _KEYS_OF_PATH_LISTS:
        return _PATH_IN_A_COMMAND.sub(lambda path: new_place(path.group(), run_path), value)
    return value


def new_place(old_path: str, run_path: Path) -> str:
    """Look for the longest end of a lost path in the folders above the run. Return the old path if there is none."""
    if os.path.exists(old_path):
        return old_path
    parts = Path(old_path).parts
    for start in range(1, len(parts)):
        for parent in run_path.resolve().parents[:_LEVELS]:
            place = parent.joinpath(*parts[start:])
            if place.exists():
                return str(place)
    return old_path
