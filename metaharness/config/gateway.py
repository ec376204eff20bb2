"""Opens the models of a command, and the gateway that holds them to one budget."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from metaharness.config.settings import Settings
from metaharness.models import prices
from metaharness.models.base import Model, Provider
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Ledger
from metaharness.models.meter import Meter
from metaharness.reporter import Reporter
from metaharness.search.budget import dollar_cap

_SMOKE_SEARCH_SHARE = 0.6  # Of `smoke.usd`. The smoke test's held-out test gets all that the search leaves.


@asynccontextmanager
async def open_gateway(
    frozen_model: Provider,
    models_to_open: Mapping[str, Model],
    settings: Settings,
    *,
    private: Path,
    phase: str,
    reporter: Reporter,
    cache: Path,
) -> AsyncIterator[Gateway]:
    """Open some models, which are keyed by their setting, and yield a gateway to the frozen one.

    Each `phase` of a run, such as "search" or "test", has the whole budget to itself. What is spent is recorded in the
    folder `private`, and replies are shared with other runs through the folder `cache`.
    """
    budget = settings.budget
    is_smoke_test = settings.smoke.running
    usd = dollar_cap(budget, models_to_open)
    async with AsyncExitStack() as stack:
        for model in models_to_open.values():
            reporter.start(f"opening {model.settings.name}")
            stack.push_async_callback(model.close)
            await model.open()
        ledger = stack.enter_context(closing(Ledger(private / "calls.sqlite")))
        meter = Meter(ledger, phase, usd, budget.tokens)

        if is_smoke_test:
            _cap_smoke_test(meter, settings, models_to_open.values(), reporter)
        elif usd is not None and budget.usd == "estimate":
            meter.max_usd = meter.spent.usd + usd  # This holds only until the estimate has been made.
        elif usd is not None:
            reporter.note(f"Spending is capped at ${usd:g} (budget.usd).")

        # A smoke test shares no replies with other runs, since it has to try the model and time it.
        cache_file = (private if is_smoke_test else cache) / "replies.sqlite"
        gateway = Gateway(frozen_model, meter, stack.enter_context(closing(Ledger(cache_file))), reporter=reporter)
        stack.push_async_callback(gateway.cancel)
        yield gateway


def _cap_smoke_test(meter: Meter, settings: Settings, models: Iterable[Model], reporter: Reporter) -> None:
    """Replace the meter's dollar cap by this phase's share of `smoke.usd`, which holds even with `budget.usd=null`."""
    models_are_free = meter.max_usd is None and settings.budget.usd == "auto"
    if not models_are_free:
        total_usd = settings.smoke.usd
        if isinstance(settings.budget.usd, int | float):
            total_usd = min(total_usd, settings.budget.usd)
        if meter.phase == "search":
            meter.max_usd = _SMOKE_SEARCH_SHARE * total_usd
        else:
            spent = meter.ledger.spent()
            earlier_payers = [payer for payer in spent if not payer.startswith(f"{meter.phase}/")]
            meter.max_usd = total_usd - sum(spent[payer].usd for payer in earlier_payers)
        reporter.note(f"The smoke test's {meter.phase} is capped at ${meter.max_usd:.2f} (smoke.usd).")
    for model in models:
        if model.vendor and prices.tariff(model) is None:
            reporter.note(f"Warning: no price is known for {model.settings.name}, so no cap holds its calls.")
