"""Estimates what is left of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from metaharness import source
from metaharness.estimation.estimate import Estimate, Estimator, combined
from metaharness.estimation.placeholders import describe_basis
from metaharness.estimation.workload import Workload
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models.base import Usage
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost
from metaharness.runs.harness_files import AppChange, HarnessFiles
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, Result

# What is assumed of a coding agent's turn, until one has been measured.
AGENT_TURN_SECONDS = 600
_AGENT_TURN_CALLS = 60
_AGENT_CALL = Usage(80_000, 800, cache_read_tokens=76_000, cache_write_tokens=4000)

_RACED_SHARE = 0.65  # The share of the search set that a raced candidate is assumed to meet, until that is measured.


@dataclass(frozen=True)
class SearchForecast:
    seeds: Estimate  # Evaluating all the seeds that are not evaluated yet.
    candidate: Estimate  # Evaluating one typical proposal.
    turn: Cost  # One turn of the proposer.
    basis: str  # A clause that says what the figures rest on.

    def remaining(self, *, candidates: int, turns: int) -> Estimate:
        return self.seeds + self.candidate * candidates + Estimate(proposer=self.turn * turns)


def forecast_search(
    evaluator: Evaluator,
    run: History | None,
    predicted_seeds: Mapping[HarnessFiles, Workload],
    proposer_gateway: Gateway | None,
    *,
    racing: bool,
) -> SearchForecast:
    """Forecast from what `run` has measured, and from the predicted workloads of the seeds that it has not."""
    estimator = Estimator(evaluator)
    seed_workloads = dict(predicted_seeds)
    evaluated_proposals = []
    turn_costs = []
    if run:
        for candidate in run.candidates.values():
            if candidate.is_seed and candidate.result:
                seed_workloads[run.files[candidate.id]] = estimator.workload_of(candidate.result)
            elif candidate.result or (candidate.status == "partial" and run.experience.outcomes(candidate)):
                evaluated_proposals.append(_as_far_as_evaluated(candidate, run, evaluator, estimator))
        turn_costs = [Cost(**(iteration.turn.cost or {})) for iteration in run.iterations.values()]

    if evaluated_proposals:
        typical_candidate = combined(evaluated_proposals) * (1 / len(evaluated_proposals))
    else:
        # A proposer with no model can only tune, so it starts from the seeds that declare constants.
        parents = [
            workload
            for files, workload in seed_workloads.items()
            if proposer_gateway or isinstance(files, AppChange) or source.constants(files.source)
        ]
        typical_candidate = _median_evaluation(estimator, parents) * (
            _RACED_SHARE if racing and not evaluator.metric else 1
        )

    basis = "from the calls measured so far"
    if predicted_seeds:
        basis = describe_basis(evaluator.task, list(predicted_seeds.values()))
    typical_turn = sum(turn_costs, Cost()) * (1 / max(1, len(turn_costs)))
    if proposer_gateway and not typical_turn.calls:
        typical_turn = proposer_gateway.cost(_AGENT_CALL) * _AGENT_TURN_CALLS
        basis += f", and assuming {_AGENT_TURN_CALLS} calls for each turn of the proposer"

    seeds = combined(estimator.evaluation(workload, "search") for workload in predicted_seeds.values())
    return SearchForecast(seeds, typical_candidate, typical_turn, basis)


def _as_far_as_evaluated(candidate: Candidate, run: History, evaluator: Evaluator, estimator: Estimator) -> Estimate:
    """Return what a proposal's evaluation cost, up to where racing stopped it."""
    result = candidate.result or Result.of(run.experience.outcomes(candidate))
    share_evaluated = result.examples * result.trials / evaluator.count_trials("search")
    return estimator.evaluation(estimator.workload_of(result), "search") * share_evaluated


def _median_evaluation(estimator: Estimator, workloads: Sequence[Workload]) -> Estimate:
    """Return the median by work, among the harnesses that call the model."""
    estimates = [estimator.evaluation(workload, "search") for workload in workloads if workload.total(trials=1).calls]
    if not estimates:
        return Estimate()
    estimates.sort(key=lambda estimate: estimate.work)
    return estimates[len(estimates) // 2]
