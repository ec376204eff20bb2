"""How a search stands when a command has finished with it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from metaharness.models.ledger import Cost
from metaharness.runs.records import Candidate, frontier


@dataclass(frozen=True)
class SearchOutcome:
    path: Path  # The run folder.
    candidates: list[Candidate]
    iteration_numbers: Sequence[int]
    new_iterations: Sequence[int]  # Those that this command has recorded.
    cap: str | None  # The cap that ended the search early, as in "budget.usd=5".
    stalled_for: int | None  # `budget.patience`, if that many iterations have not changed the frontier.
    examples_evaluated: int  # Search examples, added up over the proposed candidates.
    out_of_examples: bool  # Whether `budget.examples` has no room for another iteration.
    spent_by: Mapping[str, Cost]  # By role, such as "model" or "proposer".
    priced: bool  # Whether every model has a known price.
    broken_verifiers: dict[str, str]  # What is wrong with each, by the id of its task.

    @property
    def iterations(self) -> int:
        return len(self.iteration_numbers)

    @property
    def spent(self) -> Cost:
        return sum(self.spent_by.values(), Cost())

    @property
    def empty_iterations(self) -> list[int]:
        """The iterations that gave no valid candidate."""
        with_a_candidate = {candidate.iteration for candidate in self.candidates if candidate.accepted}
        return [number for number in sorted(self.iteration_numbers) if number not in with_a_candidate]

    def to_json(self) -> dict[str, Any]:
        best_first = [candidate.to_json() for candidate in frontier(self.candidates)]
        return {
            "run": str(self.path),
            "best": best_first[0] if best_first else None,
            "frontier": best_first,
            "iterations": self.iterations,
            "barren_iterations": self.empty_iterations,
            "stopped_at": self.cap,
            "stalled": self.stalled_for is not None,
            "examples_evaluated": self.examples_evaluated,
            "out_of_examples": self.out_of_examples,
            "spent": asdict(self.spent) | {"usd": self.spent.usd if self.priced else None},
            "spent_by": {role: asdict(cost) for role, cost in self.spent_by.items()},
            "broken_verifiers": self.broken_verifiers,
        }
