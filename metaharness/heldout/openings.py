"""Counts how often a test set has been opened, over all the runs that share a cache."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from metaharness.evaluation.evaluator import Evaluator
from metaharness.heldout.selection import Selection
from metaharness.runs import events
from metaharness.runs.run import Run
from metaharness.storage import cache_folder, digest, json_line


@dataclass(frozen=True)
class Opening:
    """One use of a test set, from the start of a test to its verdict, however often it is interrupted in between."""

    run: Run
    evaluator: Evaluator

    def begin(self, selection: Selection) -> None:
        """Log this use of the test set, unless it only goes on with one that was interrupted."""
        event = events.HeldOutOpened(selection.winner.id, selection.baseline.id)
        is_resumed = self._marker.exists() and self.run.tests[-1:] == [event] and not self.run.searched_since_test
        if is_resumed:
            return
        self.run.record(event)
        self._marker.touch()
        line = {"winner": digest(self.run.files[selection.winner.id].identity), "opening": secrets.token_hex(8)}
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("ab", buffering=0) as log:  # One write in append mode never overwrites another run's.
            log.write(json_line(line))

    def finish(self) -> tuple[int, int]:
        """Return how often the test set has been opened, and for how many different winners.

        The run's own count stands if it is higher than the cache's, as it is when the run has moved to another machine.
        """
        self._marker.unlink(missing_ok=True)
        logged_winners = []
        for line in self._log.read_bytes().splitlines() if self._log.exists() else []:
            with suppress(ValueError, LookupError, TypeError):  # A crash may have left half a line.
                logged_winners.append(json.loads(line)["winner"])
        own_winners = [test.winner for test in self.run.tests]
        return max(len(own_winners), len(logged_winners)), max(len(set(own_winners)), len(set(logged_winners)))

    @property
    def _marker(self) -> Path:
        return self.run.private / "test-in-progress"

    @property
    def _log(self) -> Path:
        test_inputs = sorted(item.input for dataset in self.evaluator.datasets for item in dataset.items("test"))
        return cache_folder() / "openings" / f"{digest(test_inputs)[:32]}.jsonl"
