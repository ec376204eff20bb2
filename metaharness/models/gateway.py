"""The gateway that every call to a chat model goes through.

A call that was made before is replayed. A new one goes to the `Caller`, and its reply is stored.
"""

import asyncio
import copy
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any, Self, TypeVar

from metaharness.errors import BudgetSpent
from metaharness.harness import Reply
from metaharness.models import replies
from metaharness.models.base import Completion, Provider, Request, Usage, checked
from metaharness.models.caller import Caller
from metaharness.models.ledger import Cost, Ledger
from metaharness.models.meter import Meter
from metaharness.models.tokens import KnowsTokens, rough_prompt_count, window_of
from metaharness.reporter import Reporter, SilentReporter
from metaharness.storage import digest

StandIn = TypeVar("StandIn", bound="Gateway")


class Scope:
    """Makes the cache keys for the calls from one place, such as one trial of one example.

    A request that is repeated within a scope gets a new key each time, and so a new sample.
    """

    def __init__(self, *names: Any) -> None:
        self._names = names
        self._times_requested: Counter[str] = Counter()

    def key(self, identity: dict[str, Any], request: Request, thread: str = "") -> str:
        """Return the key for the next call with this request to the model with this `identity`.

        Each task of a harness's thread pool has a `thread` of its own, so its keys do not depend on timing.
        """
        request_hash = digest(identity, request.key_fields())
        if thread:
            request_hash = digest(request_hash, thread)
        self._times_requested[request_hash] += 1
        return digest(request_hash, self._names, self._times_requested[request_hash])


class Gateway:
    """Makes the calls to one provider, and charges them to one payer.

    A reply is stored twice: in the run's ledger, which the meter holds, and in the `cache` that all runs share.
    """

    def __init__(
        self, provider: Provider, meter: Meter, cache: Ledger, payer: str = "model", reporter: Reporter | None = None
    ) -> None:
        self.provider = provider
        self.meter = meter
        self.cache = cache
        self.payer = payer
        self.caller = Caller(provider, meter, reporter or SilentReporter())
        self.tariff = self.caller.tariff
        # If this is a list, each reply that comes from another run is added to it, with its request.
        self.borrowed_replies: list[tuple[Request, Completion]] | None = None
        self.may_call_model = True  # If not, only what is stored can be had.
        self.needs_seconds = False  # If so, a reply that an earlier release cached without its time is not used.
        self.other_models: dict[str, Gateway] = {}  # Those that an application may call too, by name.
        self._calls_in_flight: dict[str, asyncio.Task[Completion]] = {}  # By key.

    def with_model(self, provider: Provider, payer: str) -> "Gateway":
        """Return a gateway to another model under the same budget. The two share their calls in flight."""
        gateway = Gateway(provider, self.meter, self.cache, payer, self.caller.reporter)
        gateway._calls_in_flight = self._calls_in_flight
        gateway.other_models = self.other_models
        return gateway

    def for_model(self, name: str) -> "Gateway":
        """Return the gateway to one of the `other_models`, or this one if none of them has that name."""
        return self.other_models[name].paid_by(self.payer) if name in self.other_models else self

    def as_stand_in(self, kind: type[StandIn]) -> StandIn:
        """Return a gateway of another kind to the same model, such as one that makes up its replies."""
        gateway = kind(self.provider, self.meter, self.cache)
        gateway.may_call_model = self.may_call_model
        return gateway

    def paid_by(self, payer: str) -> Self:
        """Return a gateway to the same model that charges another payer."""
        gateway = copy.copy(self)
        gateway.payer = payer
        return gateway

    async def sample(self, arguments: dict[str, Any]) -> Reply:
        """Make a call that is neither stored nor replayed, as a proposer needs."""
        return (await self.caller.sample(self.request(arguments), self.payer)).reply

    def request(self, arguments: Any) -> Request:
        """Return the request that a harness asked for, with the model's defaults filled in, or raise `Rejected`."""
        if isinstance(arguments, dict):
            settings = self.provider.settings
            arguments = {"max_tokens": settings.max_tokens, "temperature": settings.temperature} | arguments
        return checked(Request, arguments)

    @cached_property
    def window(self) -> int:
        """The most tokens of prompt and reply together that the model takes."""
        return window_of(self.provider, self.meter.ledger)

    async def count_tokens(self, request: Request) -> int:
        """Count a prompt's tokens at no cost. The run stores each count, so that it replays without the model."""
        key = digest(self.provider.identity, request.messages, request.tools)
        ledger = self.meter.ledger
        if ledger.find_count(key) is None:
            if not self.may_call_model:
                return rough_prompt_count(request)  # It is not stored, since a harness must later get the true count.
            ledger.add_count(key, await self._count(request))
        return ledger.find_count(key) or 0

    def cost(self, usage: Usage) -> Cost:
        """Return the cost of one call. If the model's price is unknown, the dollars are 0."""
        return self.caller.cost(usage)

    def replay(self, request: Request, key: str) -> Completion | None:
        """Return the completion that is stored under `key`, if any. One from the shared cache is copied to the run."""
        completion = self.meter.ledger.find(key)
        if completion:
            return completion
        completion = self.cache.find(self._shared_key(key))
        if completion is None or not replies.is_worth_sharing(completion):
            return None
        if self.needs_seconds and completion.seconds is None:
            return None
        completion = replies.with_reasoning_apart(completion, request)  # An earlier release may have stored it.
        self.meter.record(self.payer, Cost(), key, completion)
        if self.borrowed_replies is not None:
            self.borrowed_replies.append((request, completion))
        return completion

    async def complete(self, request: Request, key: str) -> Completion:
        """Return the completion that is stored under `key`, or else call the model and store its answer."""
        stored = self.replay(request, key)
        if stored:
            return stored
        if key not in self._calls_in_flight:
            call = asyncio.create_task(self._fetch(request, key))
            call.add_done_callback(lambda _: self._forget_call(key))
            self._calls_in_flight[key] = call
        # A call that is being paid for goes on, and is stored, even if its caller is cancelled.
        return await asyncio.shield(self._calls_in_flight[key])

    @asynccontextmanager
    async def finishing_calls_in_flight(self) -> AsyncIterator[None]:
        """If the block raises `BudgetSpent`, wait for the calls in flight before passing it on: they are paid for."""
        try:
            yield
        except BudgetSpent as cap:
            self.meter.reached = str(cap)
            await asyncio.gather(*self._calls_in_flight.values(), return_exceptions=True)
            raise

    async def cancel(self) -> None:
        """Cancel the calls in flight, and wait until they have ended."""
        for call in self._calls_in_flight.values():
            call.cancel()
        await asyncio.gather(*self._calls_in_flight.values(), return_exceptions=True)

    def _shared_key(self, key: str) -> str:
        """Return the key in the shared cache, where the replies of different servers must not mix."""
        return digest(key, self.provider.origin)

    def _forget_call(self, key: str) -> None:
        call = self._calls_in_flight.pop(key)
        if not call.cancelled():
            # Reading the exception stops asyncio from logging it. Any caller that still waits gets it anyway.
            call.exception()

    async def _count(self, request: Request) -> int:
        """Ask the provider for the number of tokens in a prompt, or estimate it if the provider cannot say."""
        provider = self.provider
        if isinstance(provider, KnowsTokens):
            tokens = await self.caller.retrier.run(lambda: provider.count_tokens(request))
            if tokens is not None:
                return tokens
        return rough_prompt_count(request)

    async def _fetch(self, request: Request, key: str) -> Completion:
        """Call the model, and store its answer under `key`."""
        completion = await self.caller.call(request, self.payer, seed=int(key[:8], 16))
        self.meter.record(self.payer, Cost(), key, completion)
        if replies.is_worth_sharing(completion):
            self.cache.add(self.payer, Cost(), self._shared_key(key), completion)
        return completion
