"""Checks on the select split whether a new leader's lead holds, as in the Ladder of Blum and Hardt (2015).

The proposer learns only that one fact. A lead has to pass the last one that held by more than noise, so the answers
give little away, and the split stays fit to choose the winner.
"""

import asyncio
from dataclasses import dataclass, field, replace

from metaharness.evaluation.answers import Answers
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.heldout.comparing import Comparer
from metaharness.heldout.statistics import exceeds_standard_error
from metaharness.heldout.stored_results import StoredResults
from metaharness.reporter import Reporter
from metaharness.runs import events
from metaharness.runs.records import Candidate, frontier
from metaharness.runs.run import Run


def can_check_leads(evaluator: Evaluator) -> bool:
    return all(dataset.items("select") for dataset in evaluator.datasets)


@dataclass(frozen=True)
class Ladder:
    run: Run
    evaluator: Evaluator
    reporter: Reporter
    _one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def check_lead(self) -> None:
        """Check each proposed candidate that has taken the lead. If a lead does not hold, the next best leads."""
        async with self._one_at_a_time:
            while True:
                leader = self._unchecked_leader()
                to_beat = self._candidate_to_beat()
                if leader is None or to_beat is None or leader.search_result.score <= to_beat.search_result.score:
                    return
                await self._check(leader, to_beat)

    async def _check(self, leader: Candidate, to_beat: Candidate) -> None:
        StoredResults(self.run, "select").keep_only_under_same_limits(self.evaluator)
        self.reporter.start(f"checking the lead of {leader.label}")
        comparer = Comparer(self.evaluator, "select")
        gain = comparer.gain([await self._answers(leader, comparer)], [await self._answers(to_beat, comparer)])
        held = exceeds_standard_error(gain)
        self.run.record(events.LeadChecked(leader.id, held))
        outcome = "held" if held else "did not hold"
        self.reporter.note(f"The lead of {leader.label} over {to_beat.label} {outcome} on the select split.")

    def _unchecked_leader(self) -> Candidate | None:
        in_the_running = [
            candidate
            for candidate in self.run.candidates.values()
            if candidate.lead_held is not False and not candidate.barred
        ]
        leader = next(iter(frontier(in_the_running)), None)
        return None if leader is None or leader.is_seed or leader.lead_held else leader

    def _candidate_to_beat(self) -> Candidate | None:
        """Return the best candidate whose lead has held, or else the best seed."""
        held = [candidate for candidate in self.run.candidates.values() if candidate.lead_held]
        return next(iter(frontier(held) or frontier(self.run.seeds)), None)

    async def _answers(self, candidate: Candidate, comparer: Comparer) -> Answers:
        """The results are those that the choice of the winner needs too, so they are paid for once."""
        evaluator = replace(self.evaluator, gateway=self.evaluator.gateway.paid_by("selection"))
        folder = self.run.private / "select" / candidate.label
        await evaluate(evaluator, self.run.files[candidate.id], "select", folder)
        return comparer.answers_in(folder)
