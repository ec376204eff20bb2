"""Writes and reads traces. A trace keeps every event whole, in files that are small enough for an agent to read."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any
from urllib.parse import quote

from metaharness.runs.journal import read_lines
from metaharness.storage import json_line, write_atomically

FILE_BYTES = 250_000
# An event that is larger than a file is stored as `piece` events. A piece fits even if each character needs an escape.
_PIECE_CHARACTERS = 30_000
REDACTION_MARK = "[redacted "
_SHORTEST_SECRET = 6  # A shorter value, such as "1" or "prod", is part of ordinary text too.


def trace_path(folder: Path, dataset: str, example: str, trial: int = 1) -> Path:
    """Return the path of the first file of a trial's trace, within the folder of an evaluation."""
    name = f"{example}.jsonl" if trial == 1 else f"{example}.trial{trial}.jsonl"
    return folder / "traces" / dataset / name


def is_continuation(path: Path) -> bool:
    """Return whether a file continues a long trace, and so is not the first file of one."""
    return re.search(r"\.part\d+\.jsonl$", path.name) is not None


def _file_paths(first_path: Path) -> Iterator[Path]:
    """Yield, without end, the paths that the files of one trace have."""
    yield first_path
    for number in count(2):
        yield first_path.with_suffix(f".part{number:03}.jsonl")


def redacted(value: Any, secrets: Mapping[str, str]) -> Any:
    """Return a JSON value in whose texts each secret is replaced by its name, as in "[redacted CRM_TOKEN]"."""
    if isinstance(value, dict):
        return {redacted(key, secrets): redacted(member, secrets) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(member, secrets) for member in value]
    if isinstance(value, str):
        for name in sorted(secrets, key=lambda name: -len(secrets[name])):  # One may be part of a longer one.
            secret = secrets[name]
            if len(secret) >= _SHORTEST_SECRET:
                for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], repr(secret)[1:-1]):
                    value = value.replace(spelling, f"{REDACTION_MARK}{name}]")
    return value


class Trace:
    """A trace that is being written. It holds at most one file in memory, and with no path it stores nothing."""

    def __init__(self, path: Path | None, secrets: Mapping[str, str] | None = None) -> None:
        """The value of each of the `secrets` is stored as its name."""
        self._secrets = secrets
        self._unused_paths: Iterator[Path] | None = _file_paths(path) if path else None
        self._buffer = bytearray()
        self.listeners: list[Callable[[str, dict[str, Any]], None]] = []  # Each is called with every event.

    def add(self, event: str, /, **fields: Any) -> None:
        for listener in self.listeners:
            listener(event, fields)
        if self._secrets:
            fields = {name: redacted(value, self._secrets) for name, value in fields.items()}
        line = json_line({"event": event, **fields})
        if len(line) > FILE_BYTES:
            text = line.decode()
            for start in range(0, len(text), _PIECE_CHARACTERS):
                self.add("piece", text=text[start : start + _PIECE_CHARACTERS])
            return
        if len(self._buffer) + len(line) > FILE_BYTES:
            self._write_file()
        self._buffer += line

    def flush(self) -> None:
        """Write the current file as far as it goes, so that a crash does not lose it."""
        if self._unused_paths and self._buffer:
            path = next(self._unused_paths)
            self._unused_paths = chain([path], self._unused_paths)
            write_atomically(path, bytes(self._buffer))

    def close(self) -> None:
        """Write what is left, and remove the further files of an earlier, longer attempt that was cut off."""
        self._write_file()
        for path in self._unused_paths or ():
            if not path.exists():
                break
            path.unlink()
        self._unused_paths = None

    def _write_file(self) -> None:
        if self._unused_paths and self._buffer:
            path = next(self._unused_paths)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._buffer)
        self._buffer.clear()


def read_trace(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the events in all the files of a trace, with the pieces of a large event joined again."""
    joined_pieces = ""
    for file in _file_paths(path):
        if not file.exists():
            return
        for event in read_lines(file):
            if event["event"] != "piece":
                yield event
                continue
            joined_pieces += event["text"]
            if joined_pieces.endswith("\n"):
                yield json.loads(joined_pieces)
                joined_pieces = ""


def last_events(path: Path) -> dict[str, dict[str, Any]]:
    """Return the last event of each kind in a trace, by kind."""
    return {event["event"]: event for event in read_trace(path)}
