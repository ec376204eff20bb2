"""The table and plot of a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import fmean, median
from typing import Any

from metaharness.models.ledger import Cost
from metaharness.report import plots
from metaharness.report.sheet import Sheet
from metaharness.runs.records import Candidate
from metaharness.storage import write_atomically


@dataclass(frozen=True)
class Arm:
    """One search."""

    name: str
    seed: int
    candidates: Sequence[Candidate]
    spent: Cost
    held_out: float | None

    @property
    def scores(self) -> list[float]:
        """Of its proposals that were evaluated and call the model, in order."""
        return [each.result.score for each in self.candidates if each.iteration and each.result and not each.control]

    @property
    def best_so_far(self) -> list[float]:
        """After 0, 1, 2... evaluations. It starts at the best seed."""
        seeds = [each.result.score for each in self.candidates if not each.iteration and each.result and each.can_win]
        return list(accumulate(self.scores, max, initial=max(seeds, default=0)))

    @property
    def above_zero_shot(self) -> int | None:
        zero = next((each.result for each in self.candidates if each.name == "zero_shot" and not each.iteration), None)
        return sum(score > zero.score + 1e-9 for score in self.scores) if zero else None

    def evaluations_to_match(self, other: "Arm") -> int | None:
        return next((at for at, best in enumerate(self.best_so_far) if best >= other.best_so_far[-1] - 1e-9), None)


@dataclass(frozen=True)
class Study:
    kind: str
    path: Path
    arms: Sequence[Arm]

    def sheet(self) -> Sheet:
        """Over several seeds, `median` pools the candidates, counts are sums, and other figures are means."""
        ours = {arm.seed: arm for arm in self.arms if arm.name == "meta-harness"}
        rows = []
        for name in dict.fromkeys(arm.name for arm in self.arms):
            arms = [arm for arm in self.arms if arm.name == name]
            pooled = [score for arm in arms for score in arm.scores]
            row: dict[str, Any] = {"name": name, "runs": len(arms), "evaluations": len(pooled)}
            row["median"] = median(pooled) if pooled else None
            row["best"] = _mean([max(arm.scores, default=None) for arm in arms])
            if ours:
                matched = _mean([ours[arm.seed].evaluations_to_match(arm) for arm in arms])
                row["held_out"] = _mean([arm.held_out for arm in arms])
                row["we_matched_it_after"] = (
                    None if name == "meta-harness" or not pooled else "never" if matched is None else matched
                )
            else:
                above = _mean([arm.above_zero_shot for arm in arms])
                row["above_zero_shot"] = None if above is None else round(above * len(arms))
            rows.append(row | {"tokens": sum(arm.spent.tokens for arm in arms)})
        return Sheet(rows, shares=("median", "best", "held_out"))

    def save(self) -> None:
        self.sheet().save_all(self.path / "table")
        curves = [(arm.name, arm.best_so_far) for arm in self.arms]
        write_atomically(self.path / "best-so-far.svg", plots.curves(curves).encode())


def _mean(values: Sequence[float | None]) -> float | None:
    return None if None in values else fmean(value or 0 for value in values)
