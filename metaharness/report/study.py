"""The table and the plot of a study, which compares several ways to run one search."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import fmean, median
from typing import Any

from metaharness.models.ledger import Cost
from metaharness.report import plots
from metaharness.report.result_table import ResultTable
from metaharness.runs.records import Candidate
from metaharness.storage import write_atomically

_OWN_ARM = "meta-harness"  # In a comparison with rival optimisers.
_ROUNDING = 1e-9  # Scores that differ by less are equal.


@dataclass(frozen=True)
class Arm:
    """One search of a study."""

    name: str  # The view, or the optimiser.
    seed: int  # The random seed.
    candidates: Sequence[Candidate]
    spent: Cost
    held_out: float | None  # The test score of its winner, if that was tested.

    @property
    def scores(self) -> list[float]:
        """The search scores of its proposals that were evaluated and call the model, in order."""
        proposals = [candidate for candidate in self.candidates if not candidate.is_seed]
        return [proposal.result.score for proposal in proposals if proposal.result and not proposal.control]

    @property
    def best_so_far(self) -> list[float]:
        """The best score after 0, 1, 2 and more evaluations. The first is that of the best seed."""
        seeds = [candidate for candidate in self.candidates if candidate.is_seed and candidate.can_win]
        best_seed_score = max((seed.search_result.score for seed in seeds), default=0)
        return list(accumulate(self.scores, max, initial=best_seed_score))

    @property
    def above_zero_shot(self) -> int | None:
        """How many of its proposals beat the zero-shot seed, or None if it has no such seed."""
        for candidate in self.candidates:
            if candidate.is_seed and candidate.name == "zero_shot" and candidate.result:
                return sum(score > candidate.result.score + _ROUNDING for score in self.scores)
        return None

    def evaluations_to_match(self, other: "Arm") -> int | None:
        """Return after how many evaluations this arm reached the other's final best, or None if it never did."""
        for evaluations, best in enumerate(self.best_so_far):
            if best >= other.best_so_far[-1] - _ROUNDING:
                return evaluations
        return None


@dataclass(frozen=True)
class Study:
    path: Path
    arms: Sequence[Arm]

    def table(self) -> ResultTable:
        """Return a row for each name of an arm.

        Over several random seeds, `median` pools the candidates, counts are sums, and the other figures are means.
        """
        names = dict.fromkeys(arm.name for arm in self.arms)
        return ResultTable([self._row(name) for name in names], percent_columns=("median", "best", "held_out"))

    def save(self) -> None:
        self.table().save_in_every_format(self.path / "table")
        curves = [(arm.name, arm.best_so_far) for arm in self.arms]
        write_atomically(self.path / "best-so-far.svg", plots.best_so_far_curves(curves).encode())

    def _row(self, name: str) -> dict[str, Any]:
        arms = [arm for arm in self.arms if arm.name == name]
        scores = [score for arm in arms for score in arm.scores]
        row: dict[str, Any] = {
            "name": name,
            "runs": len(arms),
            "evaluations": len(scores),
            "median": median(scores) if scores else None,
            "best": _mean_if_all_known([max(arm.scores, default=None) for arm in arms]),
        }
        compares_optimisers = any(arm.name == _OWN_ARM for arm in self.arms)
        if compares_optimisers:
            row["held_out"] = _mean_if_all_known([arm.held_out for arm in arms])
            row["we_matched_it_after"] = self._evaluations_to_match(arms) if name != _OWN_ARM and scores else None
        else:
            mean_count = _mean_if_all_known([arm.above_zero_shot for arm in arms])
            row["above_zero_shot"] = None if mean_count is None else round(mean_count * len(arms))
        row["tokens"] = sum(arm.spent.tokens for arm in arms)
        return row

    def _evaluations_to_match(self, rival_arms: Sequence[Arm]) -> float | str:
        own_arms = {arm.seed: arm for arm in self.arms if arm.name == _OWN_ARM}
        mean = _mean_if_all_known([own_arms[rival.seed].evaluations_to_match(rival) for rival in rival_arms])
        return "never" if mean is None else mean


def _mean_if_all_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None
