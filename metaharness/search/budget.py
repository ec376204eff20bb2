"""The caps on a search's time, patience and dollars."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from metaharness.errors import BudgetSpent, UserError
from metaharness.models import prices
from metaharness.models.base import Model
from metaharness.runs.history import History
from metaharness.runs.records import frontier
from metaharness.search.settings import Budget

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
