"""Records what the latest command on a run is doing, or how it ended, for a report to show."""

import fcntl
import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Literal

from metaharness.storage import json_line, write_atomically

FILE = "private/status.json"
# The run's own lock cannot serve here: a reader that tried it could make a command that is just starting fail.
_LOCK = "private/status.lock"

State = Literal[
    "running",
    "finished",
    "capped",  # It reached a cap on money, tokens or hours.
    "interrupted",  # By Ctrl-C or SIGTERM.
    "failed",
    "dead",  # Its process ended without a word. This is never stored, but told from the lock.
]


@dataclass(frozen=True, kw_only=True)
class Status:
    command: str  # "search", "ask", "tell" or "test".
    settings: Sequence[str] = ()  # Those of its overrides that the run does not store, and that a resume has to repeat.
    state: State
    changed_at: float = 0  # In seconds since 1970.
    cause: str = ""  # The cap that it reached, or the error.
    activity: str = ""  # What it is doing, or was doing last.
    done: int = 0
    total: int = 0  # 0 if it is not known.
    unit: str = ""  # What those two count.
    seconds_left: float | None = None


def command_for(name: str, run_path: Path, settings: Sequence[str] = ()) -> str:
    """Return the line of shell that runs a command, such as "search" or "test", on a run."""
    run_word = f"run={run_path}" if name == "search" else str(run_path)
    return shlex.join(["metaharness", name, run_word, *settings])


@contextmanager
def signalling_life(run_path: Path) -> Iterator[None]:
    """Hold the lock which shows that a `running` status is true. The kernel frees it when its process dies."""
    lock = run_path / _LOCK
    lock.parent.mkdir(exist_ok=True)
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # A reader holds it for an instant at most.
        yield


def write(run_path: Path, status: Status) -> None:
    write_atomically(run_path / FILE, json_line(asdict(status), indent=2))


def read(run_path: Path) -> Status | None:
    """Return None for a run that has no status, as those of the first release do."""
    lock = run_path / _LOCK
    if not lock.exists():
        return _of_an_ended_process(_stored(run_path))
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _stored(run_path)
        return _of_an_ended_process(_stored(run_path))


def _stored(run_path: Path) -> Status | None:
    try:
        stored = json.loads((run_path / FILE).read_bytes())
    except (FileNotFoundError, ValueError):  # A power cut can leave the file empty.
        return None
    return Status(**{field.name: stored[field.name] for field in fields(Status) if field.name in stored})


def _of_an_ended_process(status: Status | None) -> Status | None:
    if status and status.state == "running":
        return replace(status, state="dead")
    return status
