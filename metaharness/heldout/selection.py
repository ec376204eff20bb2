"""Fixes the winner and the baseline before any test example is run.

The best few candidates, the finalists, are scored again on the select split, if there is one. The search never used
that split, so a candidate that was only lucky on the search set loses its lead there.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from metaharness.errors import UserError
from metaharness.estimation.estimate import Estimator
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.heldout.no_winner import NoWinner
from metaharness.heldout.settings import WinnerSettings
from metaharness.heldout.stored_results import StoredResults
from metaharness.models.base import Usage
from metaharness.reporter import Reporter
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, Result, frontier, ranked

_SEED_FINALISTS = 2  # The best seeds are finalists too, since the baseline is chosen among them.


@dataclass(frozen=True)
class Selection:
    winner: Candidate
    baseline: Candidate  # The best seed.
    results: Mapping[int, Result]  # Of the finalists on the select split, by id. It is empty if that was not used.


async def select(run: History, evaluator: Evaluator, settings: WinnerSettings, reporter: Reporter) -> Selection:
    """Score the finalists on the select split, and choose the winner and the baseline."""
    stored = StoredResults(run, "select")
    stored.keep_only_under_same_limits(evaluator)
    stored.forget_provider_failures()
    results: dict[int, Result] = {}
    for finalist in finalists_to_score(run, evaluator, settings):
        work = Estimator(evaluator).repeat(finalist.search_result, "select").work
        reporter.start(f"{finalist.name} on the select split", evaluator.count_trials("select"), work)
        folder = run.private / "select" / finalist.label
        results[finalist.id] = await evaluate(evaluator, run.files[finalist.id], "select", folder, reporter.advance)

    def score(finalist: Candidate) -> float:
        return round(results.get(finalist.id, finalist.search_result).score, 12)

    # The sort is stable, so a tie goes to the one that did better on the search set.
    best_first = sorted(ranked(_finalists(run, evaluator, settings)), key=score, reverse=True)
    baseline = next(finalist for finalist in best_first if finalist.is_seed)
    allowed = [finalist for finalist in best_first if not finalist.barred]
    winner = allowed[0]
    if settings.margin is not None:
        lowest_score = score(winner) - settings.margin - 1e-9
        nearly_as_good = [finalist for finalist in allowed if score(finalist) >= lowest_score]
        winner = min(nearly_as_good, key=_cheapness)
    return Selection(winner, baseline, results)


def finalists_to_score(run: History, evaluator: Evaluator, settings: WinnerSettings) -> list[Candidate]:
    """Return the finalists, or none if there is only one or the data has no select split."""
    finalists = _finalists(run, evaluator, settings)
    has_select_split = all(dataset.items("select") for dataset in evaluator.datasets)
    if len(finalists) > 1 and has_select_split:
        return finalists
    return []


def always_tested(run: History) -> list[Candidate]:
    """Return the frontier, the seeds and the controls, best first. Raise `UserError` if there can be no baseline."""
    _check_has_baseline(run)
    seeds = [seed for seed in run.seeds if seed.result]
    controls = [candidate for candidate in run.candidates.values() if candidate.control]
    return ranked(without_repeats([*run.frontier, *seeds, *controls]))


def last_winner(run: History) -> Candidate | None:
    """Return the winner of the run's latest test, unless there is none or the search has gone on since."""
    if not run.tests or run.searched_since_test:
        return None
    return run.candidates[run.tests[-1].winner]


def without_repeats(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list({candidate.id: candidate for candidate in candidates}.values())


def _check_has_baseline(run: History) -> None:
    if any(candidate.is_seed for candidate in run.unfinished):
        raise UserError(f"The seeds of {run.path} are not all evaluated: finish `metaharness search run={run.path}`.")
    if not frontier(run.seeds):
        raise UserError(f"No seed of {run.path} calls the model and works, so there is no baseline: add one to seeds=.")


def _finalists(run: History, evaluator: Evaluator, settings: WinnerSettings) -> list[Candidate]:
    """Return the best seeds, and of those that may win: the best few, the frontier, and any whose lead has held."""
    if evaluator.objective.max_usd is not None and evaluator.gateway.tariff is None:
        raise UserError("winner.max_usd needs a price: set model.price.input and model.price.output.")
    _check_has_baseline(run)
    working = ranked(
        _under_objective(candidate, evaluator) for candidate in run.candidates.values() if candidate.can_win
    )
    if all(candidate.search_result.must_pass_failed for candidate in working):
        raise NoWinner(working, evaluator.datasets)
    allowed = [candidate for candidate in working if not candidate.barred]
    if not allowed:
        limits = [
            f"winner.{name}={getattr(evaluator.objective, name):g}"
            for name in ("max_context", "max_usd", "max_seconds")
            if getattr(evaluator.objective, name) is not None
        ]
        raise UserError(f"No candidate is within {' and '.join(limits)}: allow more, or search on.")
    seeds = [candidate for candidate in working if candidate.is_seed]
    held = [candidate for candidate in allowed if candidate.lead_held]
    return without_repeats([*allowed[: settings.finalists], *frontier(allowed), *held, *seeds[:_SEED_FINALISTS]])


def _under_objective(candidate: Candidate, evaluator: Evaluator) -> Candidate:
    """The test may be given other limits than the search had, and a price that the search lacked."""
    result = candidate.search_result
    if result.usd is None and evaluator.gateway.tariff:
        usage = Usage(round(result.context_tokens), round(result.completion_tokens))
        candidate = replace(candidate, result=replace(result, usd=evaluator.gateway.cost(usage).usd))
    return evaluator.objective.applied_to(candidate)


def _cheapness(candidate: Candidate) -> tuple[float, float]:
    """Return the key by which `winner.margin` chooses. Dollars come first, unless `cost=` names another measure."""
    if candidate.cost_axis == "context_tokens":
        return candidate.search_result.usd or 0, candidate.cost
    return candidate.cost, 0
