"""The state of a run, worked out from the events in its journal."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from metaharness.runs import events
from metaharness.runs.experience import Experience
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.journal import read_lines
from metaharness.runs.moved import new_place
from metaharness.runs.objective import Objective
from metaharness.runs.records import Candidate, frontier


@dataclass(frozen=True)
class Iteration:
    """One recorded turn of a proposer, and the candidates that came of it."""

    candidate_ids: list[int]
    turn: events.ProposerTurn
    seconds: float  # The time that proposing and validating took.

    def to_json(self) -> dict[str, Any]:
        return {"candidates": self.candidate_ids, **self.turn.to_json()}


@dataclass(frozen=True)
class OpenAsk:
    """A folder that the `ask` command has prepared, and that has not been told yet."""

    folder: Path  # Where it is now.
    asked_folder: str  # Where it was, which is how the journal knows it.
    start: int | None  # The candidate that was suggested to start from.
    iterations_seen: int


class History:
    """A run, opened for reading. That needs no lock, so a search that is under way can be followed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.experience = Experience(path / "experience")
        self.private = path / "private"  # What no proposer reads.
        self.candidates: dict[int, Candidate] = {}  # By id.
        self.files: dict[int, HarnessFiles] = {}  # The code of each candidate, by its id.
        self.iterations: dict[int, Iteration] = {}  # By number, in the order in which they were recorded.
        self.iterations_planned: int | None = None  # The first release did not record it.
        self.open_asks: list[OpenAsk] = []
        self.tests: list[events.HeldOutOpened] = []
        self.searched_since_test = False  # Whether a candidate was evaluated after the latest held-out test.
        self.usd_after: dict[int, float] = {}  # The search's spend when each evaluation ended, by candidate id.
        self.priced = True  # Whether every model that the search used has a known price.
        self.grader_version = 1  # The version of the graders that the scores come from.
        self.objective = Objective()  # As the latest search had it.
        self.code: Mapping[str, str] = {}  # The user's grader and tools, as they were when the first score was given.
        self.recorded_seconds = 0.0  # The time that the run had taken at its latest event.
        for line in read_lines(path / "journal.jsonl"):
            self._apply(events.from_line(line), line["seconds"])

    @property
    def seeds(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates.values() if candidate.is_seed]

    @property
    def unfinished(self) -> list[Candidate]:
        """The candidates that are valid and still wait for their evaluation."""
        return [candidate for candidate in self.candidates.values() if candidate.status in ("pending", "stopped")]

    @property
    def frontier(self) -> list[Candidate]:
        return frontier(self.candidates.values())

    def test_report(self) -> dict[str, Any] | None:
        """Return the JSON of the latest held-out test, if one has finished."""
        path = self.private / "test" / "report.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def iteration_folder(self, number: int) -> Path:
        """Return the folder that holds the proposer's transcript and notes for an iteration."""
        return self.experience.path / "iterations" / f"{number:02}"

    def _apply(self, event: events.Event | None, seconds: float) -> None:
        match event:
            case events.Started():
                self.priced = self.priced and event.priced
                if not self.usd_after:  # Nothing has been graded yet.
                    self.grader_version = event.grader_version
                if not self.usd_after or not self.code:
                    self.code = event.code
                self.iterations_planned = event.iterations
                self.objective = Objective(**event.objective)
                for candidate_id in self.candidates:
                    self._update(candidate_id)
            case events.Regraded():
                self.grader_version = event.grader_version
            case events.SetAside():
                self._update(event.id, status="dropped", reason="you set it aside", result=None)
                self.searched_since_test = bool(self.tests)
            case events.Proposed():
                for candidate_id, proposal in event.proposals.items():
                    self.candidates[candidate_id] = self.objective.applied_to(
                        proposal.as_candidate(candidate_id, event.iteration)
                    )
                    self.files[candidate_id] = proposal.files
                if event.turn:
                    turn_seconds = event.turn.seconds or seconds - self.recorded_seconds
                    self.iterations[event.iteration] = Iteration(list(event.proposals), event.turn, turn_seconds)
                    self._close_ask_of(event.turn)
            case events.LeadChecked():
                self._update(event.id, lead_held=event.held)
            case events.Evaluated():
                self._update(event.id, status="complete", reason="", result=event.result)
                self._note_evaluation(event.id, event.usd)
            case events.RacedOut():
                self._update(event.id, status="partial", reason=event.reason)
                self._note_evaluation(event.id, event.usd)
            case events.Stopped():
                for candidate_id in event.ids:
                    self._update(candidate_id, status="stopped", reason=event.reason)
            case events.Asked():
                near_the_run = (self.path / event.relative_folder).resolve()
                is_there = event.relative_folder and near_the_run.is_dir()
                folder = near_the_run if is_there else Path(new_place(event.folder, self.path))
                self._close_ask(event.folder)
                self.open_asks.append(OpenAsk(folder, event.folder, event.start, len(self.iterations)))
            case events.HeldOutOpened():
                self.tests.append(event)
                self.searched_since_test = False
        self.recorded_seconds = seconds

    def _close_ask_of(self, turn: events.ProposerTurn) -> None:
        if turn.asked_folder:
            self._close_ask(turn.asked_folder)
        elif turn.proposer == "ask":  # The first release had one folder open at a time, and did not name it.
            self.open_asks = []

    def _close_ask(self, asked_folder: str) -> None:
        self.open_asks = [asked for asked in self.open_asks if asked.asked_folder != asked_folder]

    def _update(self, candidate_id: int, **changes: Any) -> None:
        self.candidates[candidate_id] = self.objective.applied_to(replace(self.candidates[candidate_id], **changes))

    def _note_evaluation(self, candidate_id: int, usd: float) -> None:
        self.usd_after[candidate_id] = usd
        self.searched_since_test = bool(self.tests)
