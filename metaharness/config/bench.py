"""Opens what an evaluation needs, having refused what can be refused at no cost."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from metaharness.config.setup import Setup
from metaharness.data.splits import overlaps
from metaharness.errors import UserError
from metaharness.evaluation.session import Bench
from metaharness.evaluation.turns import Turns
from metaharness.models import prices
from metaharness.models.base import Model, Provider
from metaharness.models.embeddings import Embeddings
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Ledger
from metaharness.models.meter import Meter
from metaharness.reporter import Reporter
from metaharness.storage import cache_folder
from metaharness.tasks.base import HARBOR_PREFIX, Resources

_SMOKE_SEARCH_SHARE = 0.6


def check_confinement(setup: Setup, origins: Iterable[str], reporter: Reporter) -> None:
    """Where no back end works, only code that we wrote runs without the user's say."""
    if setup.sandbox.confines:
        return
    if "sandbox=none" not in setup.config.overrides and any(
        each not in ("shipped", "tune") and not each.startswith(HARBOR_PREFIX) for each in origins
    ):
        raise UserError(
            "No sandbox works on this machine, and this would run code that metaharness did not ship: "
            "use Linux 5.13 or later with libseccomp, or sandbox=docker, or accept the risk with sandbox=none."
        )
    reporter.note("Warning: no sandbox is in force. Harnesses and proposers run with all of your rights.")


@asynccontextmanager
async def open_bench(
    setup: Setup, folder: Path, phase: str, reporter: Reporter, calls: bool = True, /, **others: Provider
) -> AsyncIterator[Bench]:
    """`phase` has an allowance of its own. `others` are more models that share it, by their setting.

    Without `calls` no model is opened, so only recorded replies can be had.
    """
    settings, budget = setup.settings, setup.settings.budget
    for dataset in filter(lambda dataset: dataset.splits, setup.datasets):
        sizes = ", ".join(f"{len(items)} {split}" for split, items in dataset.splits.items())
        listed = ", ".join(map(repr, dataset.labels[:8])) + ", ..." * (len(dataset.labels) > 8)
        labels = f"; {len(dataset.labels)} labels ({listed})" if dataset.labels else ""
        notes = [] if settings.smoke.running else [*dataset.notes, *overlaps(dataset)]
        reporter.note(" ".join([f"{dataset.name}: {sizes}{labels}.", *notes]))
    models: dict[str, Model] = {"model": setup.model, "embedder": setup.embedder, **setup.task.models, **others}
    models = models if calls else {"embedder": setup.embedder} if setup.embedder.vendor == "" else {}
    usd = budget.dollar_cap(models)
    async with AsyncExitStack() as stack:
        for model in models.values():
            reporter.start(f"opening {model.settings.name}")
            stack.push_async_callback(model.close)
            await model.open()
        ledger = stack.enter_context(closing(Ledger(folder / "private" / "calls.sqlite")))
        if settings.smoke.running:
            if usd is not None or budget.usd is None:
                usd = _smoke_cap(setup, phase, ledger)
                reporter.note(f"The smoke test's {phase} is capped at ${usd:.2f} (smoke.usd).")
            for model in models.values():
                if model.vendor and prices.tariff(model) is None:
                    reporter.note(f"Warning: no price is known for {model.settings.name}, so no cap holds its calls.")
        elif usd is not None and budget.usd != "estimate":
            reporter.note(f"Spending is capped at ${usd:g} (budget.usd).")
        # A smoke test shares no reply with other runs, since it must try the model and time it.
        cache_file = (folder / "private" if settings.smoke.running else cache_folder()) / "replies.sqlite"
        cache = stack.enter_context(closing(Ledger(cache_file)))
        gateway = Gateway(setup.model, Meter(ledger, phase, usd, budget.tokens), cache)
        stack.push_async_callback(gateway.cancel)
        if budget.usd == "estimate" and usd is not None and not settings.smoke.running:
            gateway.meter.usd = gateway.meter.spent.usd + usd
        vectors = cache_folder() / "vectors.sqlite"
        embeddings = stack.enter_context(closing(Embeddings(setup.embedder, gateway.meter, vectors)))
        hidden = setup.hidden(folder)
        await setup.sandbox.prepare(reporter)
        attempted = setup.datasets if calls else []
        host = Resources(
            setup.problems, gateway, embeddings, setup.sandbox, hidden, folder / "private", reporter, attempted
        )
        await stack.enter_async_context(setup.task.open(host))
        # More examples than calls, so that the model has work while harnesses think.
        at_once = setup.task.concurrency or setup.model.settings.concurrency * 5 // 4
        yield Bench(
            nodes=await stack.enter_async_context(setup.executor.open(setup.sandbox, reporter)),
            turns=Turns(at_once),
            task=setup.task,
            datasets=setup.datasets,
            gateway=gateway,
            sandbox=setup.sandbox,
            hidden=hidden,
            embeddings=embeddings,
            limits=budget.limits,
            protocol=settings.task.protocol,
            trials=settings.task.trials,
            seed=settings.seed,
            smoke=settings.smoke.running,
        )


def _smoke_cap(setup: Setup, phase: str, ledger: Ledger) -> float:
    """The search leaves a share for the test, which gets all that is left."""
    total_usd = setup.settings.smoke.usd
    if isinstance(setup.settings.budget.usd, int | float):
        total_usd = min(total_usd, setup.settings.budget.usd)
    if phase == "search":
        return _SMOKE_SEARCH_SHARE * total_usd
    return total_usd - sum(cost.usd for payer, cost in ledger.spent().items() if not payer.startswith(f"{phase}/"))
