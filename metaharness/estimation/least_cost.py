"""Refuses a search whose budget is certain to be too small. Finding that out costs nothing."""

from collections.abc import Sequence
from dataclasses import replace

from metaharness.errors import NotReady, UserError
from metaharness.evaluation.connection import NodeLost
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.session import open_session
from metaharness.models.base import Completion, Request, Usage
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost
from metaharness.runs.harness_files import HarnessFiles

_BYTES_PER_TOKEN = 5  # More than is usual, so that the estimate errs low.
_LEAST_PROPOSER_TURN = Usage(prompt_tokens=2000, completion_tokens=300)  # To read the skill and write one file.


async def check_affordable(
    evaluator: Evaluator, seeds: Sequence[HarnessFiles], proposer_gateway: Gateway | None, *, will_propose: bool
) -> None:
    """Raise `UserError` if a cap would end the search before its seeds, and its first proposal, are evaluated."""
    gateway = evaluator.gateway
    if gateway.meter.max_usd is None and gateway.meter.max_tokens is None:
        return
    seed_costs = [await _least_cost_of(evaluator, seed) for seed in seeds]
    least = sum(seed_costs, Cost())
    if will_propose:
        costs_with_calls = [cost for cost in seed_costs if cost.calls]
        least += min(costs_with_calls, key=lambda cost: cost.tokens, default=Cost())
        if proposer_gateway:
            least += proposer_gateway.cost(_LEAST_PROPOSER_TURN)
    if least.calls:  # The last call is admitted only if its longest reply would fit.
        least += gateway.cost(Usage(0, gateway.provider.settings.max_tokens))

    cap = gateway.meter.cap_passed_by(least)
    if cap:
        work = "the seeds and one proposal" if will_propose else "the seeds"
        raise UserError(
            f"{cap} cannot cover {work}, which need at least {least.tokens:,} tokens and ${least.usd:.4f}: "
            "raise it, or use fewer seeds. Nothing was spent."
        )


async def _least_cost_of(evaluator: Evaluator, files: HarnessFiles) -> Cost:
    """Return the cost of the harness's first call that is not cached, once for each trial on the search set."""
    gateway = evaluator.gateway
    never_sends = replace(evaluator, gateway=gateway.as_stand_in(_StopsAtFirstCall))
    total = Cost()
    for dataset in evaluator.datasets:
        items = dataset.items("search")
        train = dataset.items("train")
        if evaluator.task.rehearsal_calls:  # A container would have to start, so the input stands in for the prompt.
            first_calls = [gateway.cost(Usage(len(item.input) // _BYTES_PER_TOKEN, 1)) for item in items]
            total += sum(first_calls, Cost()) * evaluator.trials
            continue
        try:
            async with open_session(never_sends, files, dataset, train) as session:
                await session.solve("search", items[-1], wait_for_services=False)
        except (NodeLost, NotReady):
            continue
        except _WouldCall as call:
            calls = len(items) * evaluator.trials
            if evaluator.protocol == "online" and "def learn" in files.source:
                calls += len(train)
            total += gateway.cost(Usage(call.request.prompt_bytes() // _BYTES_PER_TOKEN, 1)) * calls
    return total


class _WouldCall(Exception):
    def __init__(self, request: Request) -> None:
        self.request = request


class _StopsAtFirstCall(Gateway):
    """Replays stored replies, and raises `_WouldCall` for any other request."""

    async def _fetch(self, request: Request, key: str) -> Completion:
        raise _WouldCall(request)
