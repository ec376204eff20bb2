"""An append-only file of JSON lines, which survives being cut off in the middle of a line."""

import json
import os
from pathlib import Path
from typing import Any

from metaharness.errors import UserError
from metaharness.storage import json_line


def read_lines(path: Path) -> list[dict[str, Any]]:
    """Return the finished lines of a file, if it exists. A last line with no line end counts as never written."""
    if not path.exists():
        return []
    *finished_lines, _unfinished = path.read_bytes().split(b"\n")
    entries = []
    for number, line in enumerate(finished_lines, 1):
        try:
            entries.append(json.loads(line))
        except ValueError as error:
            raise UserError(f"{path} is damaged at line {number}: restore it, or start another run.") from error
    return entries


class Journal:
    """Appends to such a file, as its only writer. With `sync`, each line is on the disk before `append` returns."""

    def __init__(self, path: Path, *, sync: bool = True) -> None:
        self.path = path
        self._sync = sync
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._finished_bytes = path.read_bytes().rfind(b"\n") + 1

    def append(self, entry: dict[str, Any]) -> None:
        line = json_line(entry)
        with self.path.open("ab") as file:
            file.truncate(self._finished_bytes)  # Drops the half line that a crash or a full disk may have left.
            file.write(line)
            if self._sync:
                file.flush()
                os.fsync(file.fileno())
        self._finished_bytes += len(line)
