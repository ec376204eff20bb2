"""Reads `experience/`, for the user and for a proposer in its sandbox."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaharness.errors import UserError, last_line
from metaharness.runs import lineage
from metaharness.runs.harness_files import ENTRY_FILE, AppChange, HarnessFiles
from metaharness.runs.journal import read_lines
from metaharness.runs.patches import diff_between
from metaharness.runs.records import Candidate, ExampleKey, Outcome, example_scores, ranked
from metaharness.runs.snapshot import Snapshot
from metaharness.runs.trace import last_events, trace_path

_ERRORS_READ = 200
_MUST_PASS_FOLDER = "must_pass"


def read_outcomes(folder: Path) -> list[Outcome]:
    """Return the outcomes that an evaluation has written to its folder so far."""
    return [Outcome(**line) for line in read_lines(folder / "scores.jsonl")]


def commonest_error(folder: Path) -> str | None:
    """Return the last line of the error that an evaluation's first failed trials had most often, if any failed."""
    failed = [outcome for outcome in read_outcomes(folder) if outcome.failed][:_ERRORS_READ]
    errors: Counter[str] = Counter()
    for outcome in failed:
        events = last_events(trace_path(folder, outcome.dataset, outcome.example, outcome.trial))
        errors[last_line(events.get("error", {}).get("text", ""))] += 1
    return max(errors, key=errors.__getitem__, default=None)


def input_in(events: Mapping[str, Mapping[str, Any]]) -> Any:
    """Return an example's input, given the last events of its trace."""
    event = events.get("input", {})
    return event.get("value", event.get("text"))


def failures_in(folder: Path) -> list[dict[str, Any]]:
    """Describe each trial in an evaluation's folder that scored less than 1."""
    failures = []
    for outcome in read_outcomes(folder):
        if outcome.score >= 1:
            continue
        path = trace_path(folder, outcome.dataset, outcome.example, outcome.trial)
        events = last_events(path)
        failures.append(
            {
                "dataset": outcome.dataset,
                "example": outcome.example,
                "score": outcome.score,
                "input": input_in(events),
                "error": events.get("error", {}).get("text"),
                "answer": events.get("result", {}).get("answer"),
                "target": events.get("result", {}).get("target"),
                "feedback": events.get("result", {}).get("feedback"),
                "reply": events.get("llm", {}).get("reply", {}).get("text"),  # The last one.
                "failed": outcome.failed,
                "cut_off": outcome.truncated > 0,
                "trace": str(path) if events else None,
            }
        )
    return failures


@dataclass(frozen=True)
class Experience:
    """The code, scores and traces of every candidate: a run's own folder, or a proposer's copy of it."""

    path: Path

    def candidates(self) -> list[Candidate]:
        index = self.path / "index.jsonl"
        if not index.exists():
            raise UserError(
                f"{index} is missing: restore it, or run `metaharness search run={self.path.parent}`. "
                "That writes each candidate's code and result again from the journal, but not its traces."
            )
        return [Candidate.from_json(line) for line in read_lines(index)]

    def find(self, key: str) -> Candidate:
        """Return the candidate with this id, label or name, or raise `UserError`."""
        candidates = self.candidates()
        for candidate in candidates:
            if key in (str(candidate.id), f"{candidate.id:04}", candidate.label):
                return candidate
        named = [candidate for candidate in candidates if candidate.name == key]
        if not named:
            raise UserError(f"There is no candidate {key!r}: `metaharness top` lists them.")
        if len(named) > 1:
            labels = ", ".join(candidate.label for candidate in named)
            raise UserError(f"Several candidates are named {key}: give one of {labels}.")
        return named[0]

    def folder(self, candidate: Candidate) -> Path:
        return self.path / "candidates" / candidate.label

    def files(self, candidate: Candidate) -> HarnessFiles:
        return HarnessFiles.read_from(self.folder(candidate))

    def source(self, candidate: Candidate) -> str:
        """Return the text of the candidate's `harness.py`, or its patch if it is a change to an application."""
        return self.files(candidate).source

    def outcomes(self, candidate: Candidate) -> list[Outcome]:
        return read_outcomes(self.folder(candidate))

    def failures(self, candidate: Candidate) -> list[dict[str, Any]]:
        """Describe each trial that scored less than 1, with the must-pass cases first.

        What only a trace holds is None where the view has none.
        """
        folder = self.folder(candidate)
        missed_cases = [failure | {"must_pass": True} for failure in failures_in(folder / _MUST_PASS_FOLDER)]
        solvers = self._solvers(but=candidate)
        misses = [miss | {"solved_by": solvers[miss["dataset"], miss["example"]]} for miss in failures_in(folder)]
        return missed_cases + misses

    def with_parents(self) -> list[Candidate]:
        """Return the candidates, each with its parents, even in a run that did not record those."""
        candidates = self.candidates()
        if all(candidate.parents or candidate.is_seed for candidate in candidates):
            return candidates
        return lineage.with_parents(candidates, {candidate.id: self.source(candidate) for candidate in candidates})

    def diff(self, before: Candidate, after: Candidate) -> dict[str, Any]:
        """Return the change in code, and which of the examples that both were scored on it fixed and broke."""
        old_scores = example_scores(self.outcomes(before))
        changes = {}
        for dataset, new_scores in example_scores(self.outcomes(after)).items():
            for example, score in new_scores.items():
                if example in old_scores.get(dataset, {}):
                    changes[f"{dataset}/{example}"] = score - old_scores[dataset][example]
        return {
            "code": self._code_diff(before, after),
            "compared": len(changes),
            "fixed": [example for example, change in changes.items() if change > 0],
            "broken": [example for example, change in changes.items() if change < 0],
        }

    def _solvers(self, *, but: Candidate) -> dict[ExampleKey, list[str]]:
        """Return the labels of the other candidates that have a full score on each example, best first."""
        solvers = defaultdict(list)
        for candidate in ranked(other for other in self.candidates() if other.id != but.id):
            for key in {outcome.key for outcome in self.outcomes(candidate) if outcome.score >= 1}:
                solvers[key].append(candidate.label)
        return solvers

    def _code_diff(self, before: Candidate, after: Candidate) -> str:
        old = self.files(before)
        new = self.files(after)
        original = Snapshot.stored_in(self.path)
        if original and isinstance(old, AppChange) and isinstance(new, AppChange):
            return diff_between(original, old, new).rstrip("\n")
        old_files = old.by_path
        new_files = new.by_path
        lines: list[str] = []
        for path in old_files | new_files:
            suffix = "" if path == ENTRY_FILE else f"/{path}"
            lines += difflib.unified_diff(
                old_files.get(path, "").splitlines(),
                new_files.get(path, "").splitlines(),
                fromfile=before.label + suffix,
                tofile=after.label + suffix,
                lineterm="",
            )
        return "\n".join(lines)
