"""Writes and checks `run.json`, which holds a run's settings and its binding: what must not change on a resume."""

import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from metaharness.config.experiment import Experiment
from metaharness.errors import UserError
from metaharness.evaluation.limits import Limits
from metaharness.reporter import Reporter
from metaharness.runs import folder
from metaharness.runs.history import History
from metaharness.storage import json_line, write_atomically
from metaharness.tasks.base import Task


def write(run_path: Path, experiment: Experiment) -> None:
    header = {
        "format": folder.FORMAT,
        "overrides": experiment.config.overrides.words,
        "config": experiment.values_to_store(),
        "binding": experiment.binding(),
        "sandbox": experiment.sandbox.name,
        "versions": versions(),
    }
    write_atomically(run_path / "run.json", json_line(header, indent=2))


def check_binding(run_path: Path, binding: Mapping[str, Any]) -> None:
    """Raise `UserError` if the run was started with another binding, so that new scores would not compare with its."""
    stored_binding = folder.read_header(run_path)["binding"]
    if ("app" in stored_binding) != ("app" in binding):
        raise UserError(
            f"A run is for an application or for harnesses, and {run_path} is for the other: give another run=."
        )
    for name, value in binding.items():
        if name in stored_binding and stored_binding[name] != value:
            raise UserError(
                f"{run_path} was started with {_describe_stored(name, stored_binding[name], value)}, and its scores "
                "would not be comparable: restore that, or give another run=."
            )


def changed_limits(run_path: Path, limits: Limits) -> list[str]:
    """Return the key of each limit on a harness that differs from the run's stored one."""
    stored = folder.read_header(run_path)["config"]["budget"]
    return [f"budget.{name}" for name, value in asdict(limits).items() if stored.get(name, value) != value]


def warn_of_changed_code(run: History, task: Task, reporter: Reporter) -> None:
    code = task.code
    changed = [name for name in {**run.code, **code} if run.code.get(name) != code.get(name)]
    if run.code and run.usd_after and changed:
        reporter.note(
            f"Warning: the code of {' and '.join(changed)} has changed since this run began. Earlier candidates keep "
            "the scores they had, so start another run if it grades or answers differently."
        )


def versions() -> dict[str, str]:
    """Return the versions of Python, of this package, and of those of its dependencies that are installed."""
    found = {"python": platform.python_version()}
    for requirement in ["metaharness", *(metadata.requires("metaharness") or ())]:
        if "'dev'" in requirement:
            continue
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _describe_stored(name: str, stored: Any, current: Any) -> str:
    """Describe what one part of the binding was, where it differs from what it is now."""
    if name == "data":
        if stored.keys() == current.keys():
            return "other data (a file, the sample or the seed has changed)"
        return "other data"
    if not isinstance(stored, dict):
        return f"{name}={stored}"
    if stored.get("provider") == "local" and "precision" in current:
        stored = {"precision": "fp32"} | stored  # The local model's identity names any precision but this one.
    differences = [f"{key}={value}" for key, value in stored.items() if current.get(key) != value]
    differences += [f"no {key}" for key in current if key not in stored]
    return f"another {name} ({', '.join(differences)})"
