"""Projects the bill and the hours of a full search from what a smoke test has measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

from metaharness.estimation.estimate import Estimate, Estimator, combined
from metaharness.estimation.forecast import AGENT_TURN_SECONDS, forecast_search
from metaharness.estimation.placeholders import predict_workload
from metaharness.estimation.workload import Tally, Workload
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models.base import Model
from metaharness.models.ledger import Cost
from metaharness.runs.harness_files import HarnessFiles
from metaharness.search.search import Search
from metaharness.search.settings import Budget


class Span(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class FullSearch:
    """The search that a smoke test rehearses."""

    evaluator: Evaluator
    budget: Budget
    racing: bool
    test_trials: int
    test_models: Sequence[Model]  # Apart from the run's own.
    test_extras: int  # The number of harnesses that are tested but not searched.


@dataclass(frozen=True, kw_only=True)
class Projection:
    """What a full search should take.

    At the low end of a span, each turn of the proposer is as short as the smoke test's, and the model is as quick with
    all the examples at once as it was with a few. At the high end, the turns are long, and the model gets through no
    more work in a second than it did in the smoke test.
    """

    iterations: int
    evaluations: Cost  # The frozen model's and the judge's part of the search.
    search_usd: Span
    search_hours: Span
    test_usd: float
    assumption: str  # What could not be measured, or "".
    priced: bool

    def to_json(self) -> dict[str, Any]:
        return {
            "iterations": self.iterations,
            "model_calls": self.evaluations.calls,
            "model_tokens": self.evaluations.tokens,
            "search_usd": list(self.search_usd) if self.priced else None,
            "search_hours": list(self.search_hours),
            "test_usd": self.test_usd if self.priced else None,
            "assumption": self.assumption,
        }


async def project(smoke: Search, full: FullSearch) -> Projection:
    """`smoke` has evaluated its seeds, and its proposer may have had a turn."""
    workloads = await _seed_workloads_at_full_size(smoke, full.evaluator)
    forecast = forecast_search(full.evaluator, None, workloads, smoke.proposer_gateway, racing=full.racing)
    turns = full.budget.iterations
    evaluations = forecast.remaining(candidates=turns * full.budget.candidates, turns=0)
    evaluation_usd = evaluations.total.usd
    evaluation_seconds = _evaluation_seconds(smoke, full, evaluations, list(workloads.values()))

    meter = smoke.evaluator.gateway.meter
    short_turn_usd = meter.by_role().get("proposer", Cost()).usd
    long_turn_usd = max(short_turn_usd, forecast.turn.usd)
    short_turn_seconds = sum(iteration.seconds for iteration in smoke.run.iterations.values())
    long_turn_seconds = max(short_turn_seconds, AGENT_TURN_SECONDS if smoke.proposer_gateway else 0)

    assumption = ""
    if full.evaluator.task.typical_trial:
        calls, _ = full.evaluator.task.typical_trial
        assumption = f"Trials were cut short, so a whole one is taken to be {calls} calls."
    return Projection(
        iterations=turns,
        evaluations=evaluations.total,
        search_usd=Span(evaluation_usd + turns * short_turn_usd, evaluation_usd + turns * long_turn_usd),
        search_hours=Span(
            (evaluation_seconds.low + turns * short_turn_seconds) / 3600,
            (evaluation_seconds.high + turns * long_turn_seconds) / 3600,
        ),
        test_usd=_estimate_test(full, list(workloads.values())).total.usd,
        assumption=assumption,
        priced=meter.priced,
    )


async def _seed_workloads_at_full_size(smoke: Search, full: Evaluator) -> dict[HarnessFiles, Workload]:
    """Scale each seed's measured workload by how much its predicted one grows from the smoke test's data to all."""
    workloads = {}
    for seed in smoke.run.seeds:
        if seed.result is None:
            continue
        files = smoke.run.files[seed.id]
        predicted_large = await predict_workload(full, files)
        if full.task.typical_trial:  # The measured trials were cut short, so they say nothing of a whole one.
            workloads[files] = predicted_large
            continue
        predicted_small = await predict_workload(smoke.evaluator, files)
        measured = Estimator(smoke.evaluator).workload_of(seed.result)
        workloads[files] = Workload(
            learning=_scaled(measured.learning, predicted_small.learning, predicted_large.learning),
            trial=_scaled(measured.trial, predicted_small.trial, predicted_large.trial),
        )
    return workloads


def _scaled(measured: Tally, small: Tally, large: Tally) -> Tally:
    def scale(value: float, before: float, after: float) -> float:
        return value * after / before if before else max(value, after)

    return Tally(
        scale(measured.calls, small.calls, large.calls),
        scale(measured.prompt_tokens, small.prompt_tokens, large.prompt_tokens),
        scale(measured.completion_tokens, small.completion_tokens, large.completion_tokens),
    )


def _evaluation_seconds(smoke: Search, full: FullSearch, evaluations: Estimate, seeds: Sequence[Workload]) -> Span:
    """Time is taken to grow with the tokens, or with the calls where the smoke test's trials were cut short."""
    estimator = Estimator(smoke.evaluator)
    measured = Tally()
    for candidate in smoke.run.candidates.values():
        if candidate.result:
            measured += estimator.workload_of(candidate.result).trial * smoke.evaluator.count_trials("search")
    if not measured.calls:
        return Span(0, 0)
    if full.evaluator.task.typical_trial:
        growth = evaluations.model.calls / measured.calls
    else:
        growth = evaluations.work / measured.work

    slots = smoke.evaluator.workers.slots
    # A harness learns with one call after another, though on all data sets at once. The seeds learn together.
    learning_work = [seed.learning.work / len(full.evaluator.datasets) for seed in seeds]
    serial_work = max(learning_work) + full.budget.iterations * median(learning_work)
    learning_seconds = serial_work * slots.slot_seconds / measured.work
    trials_at_once = min(slots.size, full.evaluator.count_trials("search") * full.budget.candidates)
    return Span(
        low=learning_seconds + growth * slots.slot_seconds / trials_at_once,
        high=learning_seconds + growth * slots.busy_seconds,
    )


def _estimate_test(full: FullSearch, seeds: Sequence[Workload]) -> Estimate:
    """The winner, and each harness that was not searched, is taken to be like the seed with the most work."""
    largest = max(seeds, key=lambda seed: seed.trial.work)
    tested = [*seeds, largest] + [largest for _ in range(full.test_extras)]
    estimator = Estimator(replace(full.evaluator, trials=full.test_trials))
    total = combined(estimator.evaluation(workload.without_learning(), "test") for workload in tested)
    for model in full.test_models:
        total += combined(estimator.evaluation(workload, "test", model) for workload in tested)
    return total
