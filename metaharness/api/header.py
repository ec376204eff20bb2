"""`run.json`: a run's settings, and what binds it."""

import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from metaharness.config.compose import Config, resume
from metaharness.config.overrides import parts
from metaharness.config.setup import Setup
from metaharness.errors import UserError
from metaharness.runs import folder
from metaharness.storage import json_line, write_atomically


def take_run(overrides: Sequence[str]) -> tuple[str | None, list[str]]:
    named = [value for _, key, value in map(parts, overrides) if key == "run"]
    return (named[-1] or None) if named else None, [each for each in overrides if parts(each)[1] != "run"]


def reopen(path: Path, overrides: list[str]) -> Setup:
    header = folder.read_header(path)
    return Setup(resume(Config(header["overrides"], header["config"]), overrides))


def check_same(path: Path, setup: Setup) -> None:
    stored = folder.read_header(path)["binding"]
    for name, value in setup.binding.items():
        if stored.get(name, value) != value:
            raise UserError(
                f"{path} was started with {_difference(name, stored[name], value)}, and its scores would not be "
                "comparable: restore that, or give another run=."
            )


def changed_limits(path: Path, setup: Setup) -> list[str]:
    stored = folder.read_header(path)["config"]["budget"]
    limits = vars(setup.settings.budget.limits)
    return [f"budget.{name}" for name, value in limits.items() if stored.get(name, value) != value]


def write(path: Path, setup: Setup) -> None:
    header = {
        "format": folder.FORMAT,
        "overrides": setup.config.overrides,
        "config": setup.stored_settings,
        "binding": setup.binding,
        "sandbox": setup.sandbox.name,
        "versions": versions(),
    }
    write_atomically(path / "run.json", json_line(header, indent=2))


def versions() -> dict[str, str]:
    """Of Python, this package and those of its dependencies that are installed."""
    found = {"python": platform.python_version()}
    for requirement in ["metaharness", *(metadata.requires("metaharness") or ())]:
        name = re.split(r"[^\w.-]", requirement)[0]
        if "'dev'" not in requirement:
            with suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(name)
    return found


def _difference(name: str, stored: Any, now: Any) -> str:
    if name == "data":
        return "other data" + (" (a file, the sample or the seed has changed)" if stored.keys() == now.keys() else "")
    if not isinstance(stored, dict):
        return f"{name}={stored}"
    if stored.get("provider") == "local" and "precision" in now:
        stored = {"precision": "fp32"} | stored
    changed = [f"{key}={value}" for key, value in stored.items() if now.get(key) != value]
    return f"another {name} ({', '.join(changed)})"
