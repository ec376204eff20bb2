"""Tells the reporter what a search is doing, and how much of it is left."""

from collections.abc import Sequence
from statistics import fmean

from metaharness.estimation.estimate import Estimator, costs_money
from metaharness.estimation.forecast import AGENT_TURN_SECONDS, SearchForecast, forecast_search
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models.gateway import Gateway
from metaharness.reporter import Reporter
from metaharness.runs.experience import commonest_error
from metaharness.runs.history import History
from metaharness.runs.records import Candidate
from metaharness.search.budget import expected_iterations_left
from metaharness.search.settings import SearchPlan


class SearchProgress:
    """Work is counted in units of the time that an average seed takes to evaluate."""

    def __init__(
        self, run: History, evaluator: Evaluator, plan: SearchPlan, proposer_gateway: Gateway | None, reporter: Reporter
    ) -> None:
        self._run = run
        self._evaluator = evaluator
        self._plan = plan
        self._proposer_gateway = proposer_gateway
        self._reporter = reporter
        self._work_per_proposal = 1.0
        self._trials_done: dict[int, int] = {}  # For each candidate that is being evaluated, by its id.

    def begin_turn(self, proposer_name: str, iteration: int) -> None:
        if not self._plan.rival and not self._plan.smoke:
            self._note_revised_estimate()
        self._work_per_proposal = self._measure_work_per_proposal()
        if self._trials_done:  # Other turns' candidates are being evaluated, and their count says more.
            return
        self._announce(f"iteration {iteration} of {self._plan.iterations}: {proposer_name} is proposing")

    def end_turn(self, number: int) -> None:
        """Report what went wrong in an iteration that has just been recorded, and the candidates that were refused."""
        iteration = self._run.iterations[number]
        if iteration.turn.problem:
            self._reporter.note(f"Iteration {number}: {iteration.turn.problem}.")
        for candidate_id in iteration.candidate_ids:
            candidate = self._run.candidates[candidate_id]
            if not candidate.accepted:
                self._reporter.finish(candidate)

    def begin_evaluations(self, candidates: Sequence[Candidate]) -> None:
        self._work_per_proposal = self._measure_work_per_proposal()
        self._trials_done |= {candidate.id: 0 for candidate in candidates}
        self._announce_evaluations()

    def advance(self, candidate: Candidate, trials_done: int) -> None:
        self._trials_done[candidate.id] = trials_done
        self._reporter.advance(sum(self._trials_done.values()))

    def end_evaluation(self, candidate: Candidate) -> None:
        del self._trials_done[candidate.id]
        self._reporter.finish(candidate)
        result = candidate.result
        if result and 2 * result.failed >= result.examples * result.trials:
            self._reporter.note(f"  Its commonest error: {commonest_error(self._run.experience.folder(candidate))}")
        self._announce_evaluations()

    @property
    def _turns_left(self) -> int:
        return expected_iterations_left(self._run, self._plan, len(self._evaluator.examples("search")))

    def _announce_evaluations(self) -> None:
        labels = ", ".join(self._run.candidates[candidate_id].label for candidate_id in self._trials_done)
        activity = f"evaluating {labels}" if labels else "recording the results"
        self._announce(activity, trials=len(self._trials_done) * self._evaluator.count_trials("search"))
        self._reporter.advance(sum(self._trials_done.values()))

    def _announce(self, activity: str, trials: int = 0) -> None:
        work_in_hand = sum(1 if candidate.is_seed else self._work_per_proposal for candidate in self._run.unfinished)
        work_to_come = self._turns_left * self._plan.candidates * self._work_per_proposal
        best = next(iter(self._run.frontier), None)
        turns_seconds = self._turns_left * self._seconds_per_turn() / self._plan.proposers
        self._reporter.plan(work_in_hand + work_to_come, self._evaluator.gateway.meter, best, turns_seconds)
        self._reporter.start(activity, trials, work_in_hand)

    def _seconds_per_turn(self) -> float:
        if self._run.iterations:
            return fmean(iteration.seconds for iteration in self._run.iterations.values())
        return AGENT_TURN_SECONDS if self._proposer_gateway else 0

    def _measure_work_per_proposal(self) -> float:
        estimator = Estimator(self._evaluator)
        seed_workloads = [estimator.workload_of(seed.result) for seed in self._run.seeds if seed.result]
        seed_work = [estimator.evaluation(workload, "search").work for workload in seed_workloads]
        if not any(seed_work):
            return 1
        return self._forecast().candidate.work / fmean(seed_work)

    def _note_revised_estimate(self) -> None:
        proposer_model = self._proposer_gateway.provider if self._proposer_gateway else None
        if not costs_money(self._evaluator, proposer_model):
            return
        forecast = self._forecast()
        remaining = forecast.remaining(candidates=self._turns_left * self._plan.candidates, turns=self._turns_left)
        spent = self._evaluator.gateway.meter.spent
        self._reporter.note(f"Revised estimate: {remaining.describe(spent)}, {forecast.basis}.")

    def _forecast(self) -> SearchForecast:
        return forecast_search(self._evaluator, self._run, {}, self._proposer_gateway, racing=self._plan.racing)
