"""The caps on a search's time, patience, examples and dollars."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from metaharness.errors import BudgetSpent, UserError
from metaharness.models import prices
from metaharness.models.base import Model
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, frontier
from metaharness.search.settings import Budget, SearchPlan

DEFAULT_USD = 25.0


@asynccontextmanager
async def time_limit(hours: float | None, seconds_spent: float) -> AsyncIterator[None]:
    """Stop the block, and raise `BudgetSpent`, when the run has taken `hours` in all."""
    timeout = asyncio.timeout(None if hours is None else hours * 3600 - seconds_spent)
    try:
        async with timeout:
            yield
    except TimeoutError:
        if not timeout.expired():
            raise
        raise BudgetSpent(f"budget.hours={hours:g}") from None


def has_stalled(run: History, patience: int | None) -> bool:
    """Return whether the latest `patience` iterations that have been evaluated added nothing to the frontier."""
    if patience is None:
        return False
    in_progress = {candidate.iteration for candidate in run.unfinished}
    latest = [number for number in run.iterations if number not in in_progress][-patience:]
    members = frontier(candidate for candidate in run.candidates.values() if candidate.lead_held is not False)
    return len(latest) == patience and not any(member.iteration in latest for member in members)


def examples_evaluated(run: History) -> int:
    """Count the search examples on which each proposed candidate has been scored, and add them up."""
    proposed = [candidate for candidate in run.candidates.values() if not candidate.is_seed]
    return sum(_examples_scored(candidate, run) for candidate in proposed)


def examples_committed(run: History, search_size: int) -> int:
    """Return what `examples_evaluated` will be if every unfinished candidate goes on to the end."""
    unfinished = [candidate for candidate in run.unfinished if not candidate.is_seed]
    return examples_evaluated(run) + sum(search_size - _examples_scored(candidate, run) for candidate in unfinished)


def expected_iterations_left(run: History, plan: SearchPlan, search_size: int) -> int:
    """Return how many more iterations there will be, if they use up `budget.examples` as fast as the earlier ones."""
    allowed = max(0, plan.iterations - len(run.iterations))
    if plan.examples is None:
        return allowed
    committed = examples_committed(run, search_size)
    most_per_iteration = plan.candidates * search_size
    spare = plan.examples - committed - most_per_iteration  # The last iteration needs room to be evaluated in full.
    if spare < 0:
        return 0
    usual_per_iteration = committed / len(run.iterations) if committed else most_per_iteration
    return min(allowed, 1 + int(spare / usual_per_iteration))


def _examples_scored(candidate: Candidate, run: History) -> int:
    if candidate.result:
        return candidate.result.examples
    return len({outcome.key for outcome in run.experience.outcomes(candidate)})


def dollar_cap(budget: Budget, models: Mapping[str, Model]) -> float | None:
    """Return the cap in dollars that `budget.usd` means for these models, which are keyed by their setting.

    Raise `UserError` if a cap is wanted and a model has no known price, since that must never be taken as free.
    """
    for setting, model in models.items():
        needs_price = bool(model.vendor) if budget.usd == "auto" else budget.usd is not None
        if needs_price and prices.tariff(model) is None:
            raise UserError(
                f"No price is known for {model.settings.name}, so the dollar cap cannot hold: set "
                f"{setting}.price.input and {setting}.price.output (dollars per million tokens), "
                "or budget.usd=null."
            )
    if budget.usd == "estimate":
        return DEFAULT_USD  # It holds until the estimate has been made.
    if budget.usd == "auto":
        some_model_charges = any(model.vendor or model.settings.price.output for model in models.values())
        return DEFAULT_USD if some_model_charges else None
    return budget.usd
