"""The gateway that every call to a chat model goes through.

A call that was made before is replayed. A new one is admitted under the budget, retried, metered and stored.
"""

import asyncio
import re
import secrets
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

from metaharness.errors import BudgetSpent, Outage, Rejected
from metaharness.harness import Reply
from metaharness.models import prices
from metaharness.models.base import Completion, Provider, Request, TransientError, Usage, checked
from metaharness.models.ledger import Cost, Ledger
from metaharness.models.meter import Meter
from metaharness.models.retry import Retrier
from metaharness.models.throttle import Throttle
from metaharness.models.tokens import BYTES_PER_TOKEN, KnowsTokens, rough_prompt_count, window_of
from metaharness.storage import digest

# The ways in which providers say that a prompt does not fit the window.
_TOO_LONG = re.compile(
    r"""
      maximum[ ](context|model)[ ]length
    | context[ ](length|window|size)
    | prompt[ ]is[ ]too[ ]long
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HEALTH_CHECK_PAUSES = (0, 0.2, 1)  # The seconds to wait before each try.


class Scope:
    """Makes the cache keys for the calls from one place, such as one trial of one example.

    A request that is repeated within a scope gets a new key each time, and so a new sample.
    """

    def __init__(self, *names: Any) -> None:
        self._names = names
        self._times_requested: Counter[str] = Counter()

    def key(self, identity: dict[str, Any], request: Request) -> str:
        """Return the key for the next call with this request to the model with this `identity`."""
        request_hash = digest(identity, request.key_fields())
        self._times_requested[request_hash] += 1
        return digest(request_hash, self._names, self._times_requested[request_hash])


class Gateway:
    """Makes the calls to one provider, and charges them to one payer.

    A reply is stored twice: in the run's ledger, which the meter holds, and in the `cache` that all runs share.
    """

    def __init__(self, provider: Provider, meter: Meter, cache: Ledger, payer: str = "model") -> None:
        self.provider = provider
        self.meter = meter
        self.cache = cache
        self.payer = payer
        self.tariff = prices.tariff(provider)
        if self.tariff is None:
            meter.priced = False
        self.retrier = Retrier(provider.settings.patience)
        self._slots = asyncio.Semaphore(provider.settings.concurrency)
        self._throttle = Throttle(provider.settings.concurrency)
        self._calls_in_flight: dict[str, asyncio.Task[Completion]] = {}  # By key.
        self._health_check_lock = asyncio.Lock()
        self._health_checks_passed = 0

    def with_model(self, provider: Provider, payer: str) -> "Gateway":
        """Return a gateway to another model under the same budget. The two share their calls in flight."""
        gateway = Gateway(provider, self.meter, self.cache, payer)
        gateway._calls_in_flight = self._calls_in_flight
        return gateway

    def paid_by(self, payer: str) -> "Gateway":
        """Return a gateway to the same model that charges another payer."""
        return self.with_model(self.provider, payer)

    async def sample(self, arguments: dict[str, Any]) -> Reply:
        """Make a call that is neither stored nor replayed, as a proposer needs."""
        answer = await self._call_with_retries(self.request(arguments), key=None)
        if isinstance(answer, Rejected):
            if not is_too_long(answer):
                await self.check_health()
            raise answer
        return answer.reply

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
            ledger.add_count(key, await self._count(request))
        return ledger.find_count(key) or 0

    def cost(self, usage: Usage) -> Cost:
        """Return the cost of one call. If the model's price is unknown, the dollars are 0."""
        usd = self.tariff(usage) if self.tariff else 0.0
        return Cost(calls=1, tokens=usage.prompt_tokens + usage.completion_tokens, usd=usd)

    def worst_case(self, prompt_bytes: int, max_tokens: int) -> Cost:
        """Return the most that a call can cost, given that no token is shorter than a byte."""
        return self.cost(Usage(prompt_tokens=prompt_bytes, completion_tokens=max_tokens))

    def replay(self, key: str) -> Completion | None:
        """Return the completion that is stored under `key`, if any. One from the shared cache is copied to the run."""
        completion = self.meter.ledger.find(key)
        if completion:
            return completion
        completion = self.cache.find(self._shared_key(key))
        if completion:
            self.meter.record(self.payer, Cost(), key, completion)
        return completion

    async def complete(self, request: Request, key: str) -> Completion:
        """Return the completion that is stored under `key`, or else call the model and store its answer."""
        stored = self.replay(key)
        if stored:
            return stored
        if key not in self._calls_in_flight:
            call = asyncio.create_task(self._fetch(request, key))
            call.add_done_callback(lambda _: self._forget_call(key))
            self._calls_in_flight[key] = call
        # A call that is being paid for goes on, and is stored, even if its caller is cancelled.
        return await asyncio.shield(self._calls_in_flight[key])

    async def check_health(self) -> None:
        """Raise `Outage` if even a plain request is refused or gets an empty reply. No harness is to blame for that."""
        passed_before = self._health_checks_passed
        async with self._health_check_lock:
            if self._health_checks_passed > passed_before:
                return  # Another caller's check passed while this one waited for the lock.
            probe = self.request({"messages": [{"role": "user", "content": "Reply with the word OK."}]})
            for pause in _HEALTH_CHECK_PAUSES:
                await asyncio.sleep(pause)
                answer = await self._call_with_retries(probe, key=None)
                if isinstance(answer, Completion) and not _is_blank(answer):
                    self._health_checks_passed += 1
                    return
        cause = answer if isinstance(answer, Rejected) else "its replies are empty"
        name = self.provider.settings.name
        raise Outage(f"{name} fails even a plain request ({cause}). Check the server and the model's settings.")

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
            tokens = await self.retrier.run(lambda: provider.count_tokens(request))
            if tokens is not None:
                return tokens
        return rough_prompt_count(request)

    async def _fetch(self, request: Request, key: str) -> Completion:
        """Call the model, and store its answer under `key`.

        A refusal or an empty reply is passed to the harness only if it comes again from a server that is healthy.
        """
        answer = await self._call_with_retries(request, key)
        is_local = self.provider.vendor == ""  # A local model has no server to doubt.
        if not is_local:
            if _may_be_server_fault(answer) and not request.stop:
                answer = await self._call_with_retries(request, key)
            if _may_be_server_fault(answer):
                await self.check_health()
                answer = await self._call_with_retries(request, key)
        if isinstance(answer, Rejected):
            raise answer
        if _is_blank(answer):
            # This run keeps an empty reply, but no other run should inherit it.
            self.meter.record(self.payer, Cost(), key, answer)
        else:
            self.cache.add(self.payer, Cost(), self._shared_key(key), answer)
        return answer

    async def _call_with_retries(self, request: Request, key: str | None) -> Completion | Rejected:
        """Send a request, retrying transient failures. A refusal is returned, not raised."""
        try:
            async with self._slots:
                return await self.retrier.run(lambda: self._send(request, key))
        except Rejected as refusal:
            return refusal

    async def _send(self, request: Request, key: str | None) -> Completion:
        """Send a request once and record its cost. With a `key`, a reply that is not empty is stored in the run."""
        prompt_bytes = request.prompt_bytes()
        estimated_prompt_tokens = prompt_bytes // BYTES_PER_TOKEN
        seed = int(key[:8], 16) if key else secrets.randbits(32)
        async with self._throttle.slot(), self.meter.admit(self.worst_case(prompt_bytes, request.max_tokens)):
            try:
                completion = await self.provider.complete(request, seed)
            except TransientError as failure:
                if failure.timed_out:  # The provider may have gone on to the end, and charged for it.
                    self.meter.record(self.payer, self.cost(Usage(estimated_prompt_tokens, request.max_tokens)))
                raise
            except asyncio.CancelledError:
                self.meter.record(self.payer, self.cost(Usage(estimated_prompt_tokens)))
                raise
            cost = self.cost(completion.usage)
            if key and not _is_blank(completion):
                self.meter.record(self.payer, cost, key, completion)
            else:
                self.meter.record(self.payer, cost)
            return completion


def is_too_long(refusal: Rejected) -> bool:
    """Return whether a request was refused because its prompt does not fit the model's window."""
    return bool(_TOO_LONG.search(str(refusal)))


def _is_blank(completion: Completion) -> bool:
    """Return whether a reply is empty, although no limit cut it off."""
    reply = completion.reply
    return reply.finish_reason == "stop" and not (reply.text or reply.tool_calls)


def _may_be_server_fault(answer: Completion | Rejected) -> bool:
    """Return whether an answer is an empty reply, or a refusal that the prompt's length does not explain."""
    if isinstance(answer, Rejected):
        return not is_too_long(answer)
    return _is_blank(answer)
