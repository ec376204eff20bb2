"""What a search aims at beside the score: a cost to lower, and the limits that a winner has to keep."""

from dataclasses import dataclass, replace

from metaharness.plurals import counted
from metaharness.runs.records import Candidate, CostAxis, Result


@dataclass(frozen=True)
class Objective:
    cost: CostAxis = "context_tokens"
    # These three are the `winner.*` settings of the same name.
    max_context: float | None = None
    max_usd: float | None = None
    max_seconds: float | None = None

    @property
    def needs_seconds(self) -> bool:
        return self.cost == "seconds" or self.max_seconds is not None

    def applied_to(self, candidate: Candidate) -> Candidate:
        barred = "; ".join(self._faults_of(candidate.result)) if candidate.result else ""
        return replace(candidate, cost_axis=self.cost, barred=barred)

    def _faults_of(self, result: Result) -> list[str]:
        faults = []
        if result.must_pass_failed:
            faults.append(f"fails {counted(len(result.must_pass_failed), 'must-pass case')}")
        if self.max_context is not None and result.context_tokens > self.max_context:
            faults.append("over winner.max_context")
        if self.max_usd is not None and (result.usd or 0) > self.max_usd:
            faults.append("over winner.max_usd")
        if self.max_seconds is not None:
            if result.seconds_p95 is None:
                faults.append("not timed, so not known to be within winner.max_seconds")
            elif result.seconds_p95 > self.max_seconds:
                faults.append(f"{result.seconds_p95:.2f} s is over winner.max_seconds")
        return faults
