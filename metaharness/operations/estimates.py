"""Tells the user what a command will cost before it spends anything, and sets the cap of `budget.usd=estimate`."""

from collections.abc import Sequence
from pathlib import Path

from metaharness.config.settings import Settings
from metaharness.estimation import caps
from metaharness.estimation.estimate import Estimator, combined, costs_money
from metaharness.estimation.forecast import forecast_search
from metaharness.estimation.placeholders import describe_basis, predict_workload
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models.gateway import Gateway
from metaharness.reporter import Reporter
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.history import History
from metaharness.search.settings import Budget, SearchPlan


async def announce_search(
    evaluator: Evaluator,
    run: History | None,
    new_seeds: Sequence[HarnessFiles],
    proposer_gateway: Gateway | None,
    plan: SearchPlan,
    settings: Settings,
    path: Path,
    reporter: Reporter,
) -> None:
    """Estimate the rest of a search. `run` is None if it is new."""
    budget = settings.budget
    proposer_model = proposer_gateway.provider if proposer_gateway else None
    if budget.usd != "estimate" and not costs_money(evaluator, proposer_model):
        return
    unfinished = run.unfinished if run else []
    unfinished_seeds = [run.files[candidate.id] for candidate in unfinished if candidate.is_seed] if run else []
    predicted = {files: await predict_workload(evaluator, files) for files in [*unfinished_seeds, *new_seeds]}
    forecast = forecast_search(evaluator, run, predicted, proposer_gateway, racing=plan.racing)

    # A rival has an iteration for each proposal. It is estimated like our own loop, which makes several in a turn.
    iterations_per_turn = budget.candidates if plan.rival else 1
    iterations_left = max(0, plan.iterations - (len(run.iterations) if run else 0))
    proposals_left = len(unfinished) - len(unfinished_seeds) + iterations_left * plan.candidates
    estimate = forecast.remaining(candidates=proposals_left, turns=iterations_left // iterations_per_turn)

    meter = evaluator.gateway.meter
    if budget.usd == "estimate":
        work_asked_for = [plan.iterations // iterations_per_turn, budget.candidates, settings.seeds]
        caps.cap_by_estimate(estimate, work_asked_for, meter, path, reporter)
    caps.announce(estimate, forecast.basis, meter, reporter)


async def announce_evaluations(
    harnesses: Sequence[HarnessFiles], split: str, evaluator: Evaluator, budget: Budget, path: Path, reporter: Reporter
) -> None:
    """Estimate the evaluation, on one split, of harnesses that have not been measured on this data."""
    if budget.usd != "estimate" and not costs_money(evaluator):
        return
    workloads = [await predict_workload(evaluator, files) for files in dict.fromkeys(harnesses)]
    estimate = combined(Estimator(evaluator).evaluation(workload, split) for workload in workloads)
    meter = evaluator.gateway.meter
    if budget.usd == "estimate":
        work_asked_for = [[files.identity for files in harnesses], evaluator.count_trials(split)]
        caps.cap_by_estimate(estimate, work_asked_for, meter, path, reporter)
    caps.announce(estimate, describe_basis(evaluator.task, workloads), meter, reporter)
