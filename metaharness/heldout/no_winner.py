"""The verdict of a run in which no candidate passes every must-pass case."""

from collections.abc import Sequence
from typing import Any

from metaharness.data.dataset import MUST_PASS, Dataset
from metaharness.errors import UserError
from metaharness.runs.records import Candidate


class NoWinner(UserError):
    """`test` gives this as its verdict, and leaves the test split unopened. For any other command it is an error."""

    def __init__(self, best_first: Sequence[Candidate], datasets: Sequence[Dataset]) -> None:
        self._candidates = best_first
        self._closest = min(best_first, key=lambda candidate: len(candidate.search_result.must_pass_failed))
        self._cases = [case for dataset in datasets for case in dataset.items(MUST_PASS)]
        super().__init__(
            f"No candidate passes every must-pass case, so there is no winner: search on, or see "
            f"`metaharness failures {self._closest.id}`."
        )

    def to_json(self) -> dict[str, Any]:
        failed_cases = []
        for case in self._cases:
            failed_by = [
                candidate.id for candidate in self._candidates if case.id in candidate.search_result.must_pass_failed
            ]
            if failed_by:
                described = {"id": case.id, "input": case.input_value, "target": case.target_value}
                failed_cases.append(described | {"failed_by": failed_by})
        return {
            "verdict": "no winner",
            **dict.fromkeys(("winner", "winner_id", "baseline", "baseline_id", "gain", "interval")),
            "closest": self._closest.name,
            "closest_id": self._closest.id,
            "failed_cases": failed_cases,
            "candidates": [],
        }
