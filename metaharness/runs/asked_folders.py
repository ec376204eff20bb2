"""Links a folder that `ask` has prepared to its run, so that commands which are given the folder can find that."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from metaharness.storage import json_line

_MARK = "bin/.asked.json"


@dataclass(frozen=True)
class AskedFrom:
    run: Path
    project: Path  # The folder in which `ask` was run, which may have a `.env`.


def mark(folder: Path, run_path: Path) -> None:
    """The paths are relative, so they still hold when the project is moved."""
    places = {"run": run_path, "project": Path()}
    relative = {name: os.path.relpath(path.resolve(), folder.resolve()) for name, path in places.items()}
    (folder / _MARK).write_bytes(json_line(relative))


def origin_of(folder: Path) -> AskedFrom | None:
    """Return None for any folder that `ask` has not prepared."""
    try:
        relative = json.loads((folder / _MARK).read_bytes())
        return AskedFrom((folder / relative["run"]).resolve(), (folder / relative["project"]).resolve())
    except (OSError, ValueError, LookupError, TypeError):
        return None
