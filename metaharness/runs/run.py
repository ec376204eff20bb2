"""A run, opened by the one process that writes it."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from metaharness.errors import UserError
from metaharness.runs import events, folder
from metaharness.runs.history import History
from metaharness.runs.journal import Journal
from metaharness.runs.records import Proposal
from metaharness.storage import json_line, write_atomically


class Run(History):
    """Each change is first a line in the journal. The files in `experience/` are then derived from the new state."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path / "journal.jsonl")
        super().__init__(path)
        self._seconds_when_opened = self.recorded_seconds
        self._opened_at = time.monotonic()
        self._index_lines: dict[int, bytes] = {}
        # A crash may have come between an event and its files, so all of them are written again.
        self._write_iterations(self.iterations)
        self._write_candidates(self.candidates)

    @property
    def seconds(self) -> float:
        """The time that has been spent on this run, over all its resumptions."""
        return self._seconds_when_opened + time.monotonic() - self._opened_at

    def record(self, event: events.Event) -> None:
        seconds = round(self.seconds, 3)
        self._journal.append(events.to_line(event, seconds))
        objective_before = self.objective
        self._apply(event, seconds)
        match event:
            case events.Started() if self.objective != objective_before:
                self._write_candidates(self.candidates)
            case events.Proposed():
                if event.turn:
                    self._write_iterations([event.iteration])
                self._write_candidates(event.proposals)
            case events.Evaluated() | events.RacedOut() | events.SetAside() | events.LeadChecked():
                self._write_candidates([event.id])
            case events.Stopped():
                self._write_candidates(event.ids)

    def add_candidates(
        self, iteration: int, proposals: Sequence[Proposal], turn: events.ProposerTurn | None = None
    ) -> None:
        """Record proposals as the candidates of an iteration, under the next free ids. Seeds are iteration 0."""
        first_id = len(self.candidates) + 1
        self.record(events.Proposed(iteration, dict(enumerate(proposals, first_id)), turn))

    def _write_iterations(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            content = json_line(self.iterations[number].to_json(), indent=2)
            write_atomically(self.iteration_folder(number) / "iteration.json", content)

    def _write_candidates(self, ids: Iterable[int]) -> None:
        for candidate_id in ids:
            candidate = self.candidates[candidate_id]
            candidate_folder = self.experience.folder(candidate)
            self.files[candidate_id].write_to(candidate_folder)
            write_atomically(candidate_folder / "result.json", json_line(candidate.to_json(), indent=2))
            self._index_lines[candidate_id] = json_line(candidate.to_json())
        write_atomically(self.experience.path / "index.jsonl", b"".join(self._index_lines.values()))
        frontier = [candidate.to_json() for candidate in self.frontier]
        write_atomically(self.experience.path / "frontier.json", json_line(frontier, indent=2))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock of a run folder, making the folder if it is new.

    The kernel frees the lock when its process dies, so a lock is never stale.
    """
    if path.exists() and not folder.is_run(path) and not folder.is_unused(path):
        raise UserError(f"{path} holds something other than a run: give run= a new or empty folder.")
    clean_up = nullcontext() if path.exists() else folder.removed_if_unused(path)
    path.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path / ".lock", os.O_CREAT | os.O_RDWR, 0o644)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"Another process is working on {path}: wait for it, or choose another run=.") from error
        with clean_up:
            yield
    finally:
        os.close(descriptor)
