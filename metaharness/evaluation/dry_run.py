"""Short runs of a harness, before much is spent on it."""

from dataclasses import replace

from metaharness.errors import NotReady
from metaharness.evaluation.connection import NodeLost, Overrun
from metaharness.evaluation.evaluate import run_concurrently
from metaharness.evaluation.session import Bench, learned
from metaharness.models.base import Completion, Request, Usage
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost

_EXAMPLES = 2
_CHEAP_CALLS = 8
_FEW_TO_LEARN = 4


async def find_fault(bench: Bench, source: str) -> str | None:
    """Why the harness answers none of the first search examples, if it does not.

    It learns from everything where that is cheap: its evaluation then replays these calls, and it is not
    refused for needing many examples.
    """
    while True:
        try:
            return await _find_fault(bench, source)
        except NodeLost:
            continue
        except NotReady:  # It works as far as a service that takes minutes, and its iteration should not wait for that.
            return None


async def _find_fault(bench: Bench, source: str) -> str | None:
    dataset = bench.datasets[0]
    if calls := bench.task.rehearsal_calls:
        return await _rehearse(replace(bench, limits=replace(bench.limits, example_calls=calls)), source)
    train = dataset.items("train")
    first_items = dataset.items("search")[:_EXAMPLES]
    cheap = replace(bench.limits, learn_calls=_CHEAP_CALLS, learn_seconds=bench.limits.example_seconds)
    plans = [(replace(bench, limits=cheap), train)] if bench.protocol == "offline" else []
    for limited, examples in [*plans, (bench, train[:_FEW_TO_LEARN])]:
        async with learned(limited, source, dataset, examples, None) as session:
            if isinstance(session.failure, Overrun) and limited is not bench:
                continue
            attempts = await run_concurrently(session.solve("search", item, 1, wait=False) for item in first_items)
        break
    return str(attempts[0].failure) if all(attempt.failure for attempt in attempts) else None


async def _rehearse(bench: Bench, source: str) -> str | None:
    """A harness that is still going when its few calls are used up has passed."""
    dataset, failure = bench.datasets[0], None
    async with learned(bench, source, dataset, [], None) as session:
        for item in dataset.items("search")[:_EXAMPLES]:
            failure = (await session.solve("search", item, 1)).failure
            if failure is None or type(failure) is Overrun:
                return None
    return str(failure)


class _WouldCall(Exception):
    def __init__(self, request: Request) -> None:
        self.request = request


class _Quoting(Gateway):
    async def _fetch(self, request: Request, key: str) -> Completion:
        raise _WouldCall(request)


async def least_cost(bench: Bench, source: str) -> Cost:
    """A low estimate for a search evaluation, at no cost: the first call that is not cached, once for each trial."""
    gateway, total = bench.gateway, Cost()
    quoting = replace(bench, gateway=_Quoting(gateway.provider, gateway.meter, gateway.cache))
    for dataset in bench.datasets:
        items = dataset.items("search")
        if bench.task.rehearsal_calls:  # To see its first call, a container would have to start.
            total += sum((gateway.cost(Usage(len(item.input) // 5, 1)) for item in items), Cost()) * bench.trials
            continue
        try:
            async with learned(quoting, source, dataset, dataset.items("train"), None) as session:
                await session.solve("search", items[-1], 1, wait=False)
        except (NodeLost, NotReady):
            continue
        except _WouldCall as call:
            learning = len(dataset.items("train")) if bench.protocol == "online" and "def learn" in source else 0
            total += gateway.cost(Usage(call.request.prompt_bytes() // 5, 1)) * (len(items) * bench.trials + learning)
    return total
