"""A run, opened by its one writer. Each change is a journal line first; `experience/` is derived from those."""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from metaharness.errors import UserError
from metaharness.runs import folder
from metaharness.runs.history import History
from metaharness.runs.journal import Journal
from metaharness.runs.records import Candidate, Result, Status
from metaharness.storage import json_line, write_atomically


@dataclass(frozen=True)
class Proposal:
    """A harness file on its way into the history."""

    name: str
    source: str
    origin: str
    hypothesis: str = ""
    status: Status = "pending"
    reason: str = ""
    flags: Sequence[str] = ()


class Run(History):
    def __init__(self, path: Path) -> None:
        self._journal = Journal(path / "journal.jsonl")
        super().__init__(path)
        self._opened, self._index = time.monotonic(), dict[int, bytes]()
        self._publish(list(self.candidates), list(self.iterations))

    @property
    def seconds(self) -> float:
        """Time spent on this run, over all its resumptions."""
        return self.last_seconds + time.monotonic() - self._opened

    def started(self, **facts: Any) -> None:
        self._write("started", **facts)

    def add(self, iteration: int, proposals: Sequence[Proposal], **account: Any) -> None:
        """All of an iteration's proposals or none, so that a crash never leaves half of one."""
        ids = range(len(self.candidates) + 1, len(self.candidates) + 1 + len(proposals))
        entries = [{"id": id, **asdict(proposal)} for id, proposal in zip(ids, proposals, strict=True)]
        self._write("proposed", iteration=iteration, candidates=entries, account=account)
        self._publish(ids, [iteration] if iteration else [])

    def record(self, candidate: Candidate, result: Result, usd: float) -> None:
        """`usd` is what the search has spent so far."""
        self._write("evaluated", id=candidate.id, result=asdict(result), usd=usd)
        self._publish([candidate.id])

    def drop(self, candidate: Candidate, reason: str, usd: float) -> None:
        """It gets no score, so its mean over some examples is never set beside a mean over all."""
        self._write("dropped", id=candidate.id, reason=reason, usd=usd)
        self._publish([candidate.id])

    def stop(self, reason: str) -> None:
        """Mark what is unfinished. A resumed run takes it up again."""
        ids = [candidate.id for candidate in self.unfinished]
        self._write("stopped", ids=ids, reason=reason)
        self._publish(ids)

    def ask(self, iteration: int, place: Path) -> None:
        self._write("asked", iteration=iteration, folder=str(place))

    def open_test(self, winner: Candidate, baseline: Candidate) -> None:
        self._write("test", winner=winner.id, baseline=baseline.id)

    def _write(self, kind: str, **fields: Any) -> None:
        event = {"event": kind, "seconds": round(self.seconds, 3), **fields}
        self._journal.append(event)
        self._apply(event)

    def _publish(self, ids: Sequence[int], iterations: Sequence[int] = ()) -> None:
        for id in ids:
            home = self.experience.folder(self.candidates[id])
            write_atomically(home / "harness.py", self.sources[id].encode(errors="backslashreplace"))
            write_atomically(home / "result.json", json_line(self.candidates[id].to_json(), indent=2))
            self._index[id] = json_line(self.candidates[id].to_json())
        for number in iterations:
            write_atomically(
                self.iteration_folder(number) / "iteration.json", json_line(self.iterations[number], indent=2)
            )
        write_atomically(self.experience.path / "index.jsonl", b"".join(self._index.values()))
        write_atomically(
            self.experience.path / "frontier.json", json_line([c.to_json() for c in self.frontier], indent=2)
        )


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The kernel frees the lock when its process dies, so none is ever stale."""
    if path.exists() and not folder.is_run(path) and not folder.is_unused(path):
        raise UserError(f"{path} holds something other than a run: give run= a new or empty folder.")
    tidy = nullcontext() if path.exists() else folder.removed_if_unused(path)
    path.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path / ".lock", os.O_CREAT | os.O_RDWR, 0o644)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"Another process is working on {path}: wait for it, or choose another run=.") from error
        with tidy:
            yield
    finally:
        os.close(descriptor)
