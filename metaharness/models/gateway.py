"""Every call to a model: replayed if it was made before, and otherwise admitted, retried, metered and stored."""

import asyncio
import re
import secrets
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import Any

from metaharness.errors import BudgetSpent, Outage, Rejected
from metaharness.harness import Reply
from metaharness.models import prices
from metaharness.models.base import Completion, Provider, Request, TransientError, Usage, checked
from metaharness.models.ledger import Cost, Ledger
from metaharness.models.meter import Meter
from metaharness.models.retry import Retrier
from metaharness.models.throttle import Throttle
from metaharness.models.tokens import KnowsTokens, rough_prompt_count, window_of
from metaharness.storage import digest

_TOO_LONG = re.compile(r"maximum (context|model) length|context (length|window|size)|prompt is too long", re.I)


class Scope:
    """Where calls come from, such as one trial of one example. The nth copy of a request there is a new sample."""

    def __init__(self, *names: Any) -> None:
        self._names = names
        self._made: Counter[str] = Counter()

    def key(self, identity: dict[str, Any], request: Request) -> str:
        call = digest(identity, request.key_fields())
        self._made[call] += 1
        return digest(call, self._names, self._made[call])


class Gateway:
    def __init__(self, provider: Provider, meter: Meter, cache: Ledger, payer: str = "model") -> None:
        self.provider, self.meter, self.cache, self.payer = provider, meter, cache, payer
        self.tariff = prices.tariff(provider)
        meter.priced &= self.tariff is not None
        self.retrier = Retrier(provider.settings.patience)
        self._slots = asyncio.Semaphore(provider.settings.concurrency)
        self._throttle = Throttle(provider.settings.concurrency)
        self._flights: dict[str, asyncio.Task[Completion]] = {}
        self._probing = asyncio.Lock()
        self._probes_passed = 0

    def with_model(self, provider: Provider, payer: str) -> "Gateway":
        """For another model, under the same budget. Its calls are settled and cancelled with this one's."""
        gateway = Gateway(provider, self.meter, self.cache, payer)
        gateway._flights = self._flights
        return gateway

    def paid_by(self, payer: str) -> "Gateway":
        return self.with_model(self.provider, payer)

    async def sample(self, given: dict[str, Any]) -> Reply:
        """A call that is never replayed, as a proposer's must not be."""
        answer = await self._attempt(self.request(given), None)
        if isinstance(answer, Rejected):
            if not is_too_long(answer):
                await self.check_health()
            raise answer
        return answer.reply

    def request(self, given: Any) -> Request:
        """Check what a harness asked for, and fill in the model's defaults."""
        settings = self.provider.settings
        defaults = {"max_tokens": settings.max_tokens, "temperature": settings.temperature}
        return checked(Request, defaults | given if isinstance(given, dict) else given)

    @cached_property
    def window(self) -> int:
        return window_of(self.provider, self.meter.ledger)

    async def count_tokens(self, request: Request) -> int:
        """The tokens of a prompt, at no cost. The run keeps each count, so that it replays without the model."""
        key = digest(self.provider.identity, request.messages, request.tools)
        ledger = self.meter.ledger
        if ledger.find_count(key) is None:
            ledger.add_count(key, await self._count(request))
        return ledger.find_count(key) or 0

    def cost(self, usage: Usage) -> Cost:
        return Cost(1, usage.prompt_tokens + usage.completion_tokens, self.tariff(usage) if self.tariff else 0.0)

    def worst_case(self, prompt_bytes: int, max_tokens: int) -> Cost:
        """No token is shorter than a byte."""
        return self.cost(Usage(prompt_bytes, max_tokens))

    def replay(self, key: str) -> Completion | None:
        if completion := self.meter.ledger.find(key):
            return completion
        if completion := self.cache.find(digest(key, self.provider.origin)):
            self.meter.record(self.payer, Cost(), key, completion)
        return completion

    async def complete(self, request: Request, key: str) -> Completion:
        if completion := self.replay(key):
            return completion
        if key not in self._flights:
            self._flights[key] = asyncio.create_task(self._fetch(request, key))
            self._flights[key].add_done_callback(lambda _: self._land(key))
        # A call that is being paid for goes on, and is stored, even if its caller is stopped.
        return await asyncio.shield(self._flights[key])

    async def check_health(self) -> None:
        """Raise `Outage` if even a plain request is refused or gets nothing: no harness is to blame for that."""
        passed = self._probes_passed
        async with self._probing:
            if self._probes_passed > passed:
                return
            probe = self.request({"messages": [{"role": "user", "content": "Reply with the word OK."}]})
            for pause in (0, 0.2, 1):
                await asyncio.sleep(pause)
                answer = await self._attempt(probe, None)
                if isinstance(answer, Completion) and not _is_blank(answer):
                    self._probes_passed += 1
                    return
        cause = answer if isinstance(answer, Rejected) else "its replies are empty"
        name = self.provider.settings.name
        raise Outage(f"{name} fails even a plain request ({cause}). Check the server and the model's settings.")

    @asynccontextmanager
    async def finishing_calls_in_flight(self) -> AsyncIterator[None]:
        """If the budget ends inside, wait for the calls in flight: they are being paid for."""
        try:
            yield
        except BudgetSpent as cap:
            self.meter.reached = str(cap)
            await asyncio.gather(*self._flights.values(), return_exceptions=True)
            raise

    async def cancel(self) -> None:
        for flight in self._flights.values():
            flight.cancel()
        await asyncio.gather(*self._flights.values(), return_exceptions=True)

    async def _count(self, request: Request) -> int:
        counted = None
        if isinstance(self.provider, KnowsTokens):
            counted = await self.retrier.run(partial(self.provider.count_tokens, request))
        return rough_prompt_count(request) if counted is None else counted

    def _land(self, key: str) -> None:
        flight = self._flights.pop(key)
        if not flight.cancelled():
            flight.exception()  # Its callers have it. If they are gone, nobody needs it.

    async def _fetch(self, request: Request, key: str) -> Completion:
        """A refusal or an empty reply is the harness's only if it comes again from a server that is well."""
        trusted = self.provider.vendor == ""  # It runs in this process.
        answer = await self._attempt(request, key)
        if _is_suspect(answer) and not trusted and not request.stop:
            answer = await self._attempt(request, key)
        if _is_suspect(answer) and not trusted:
            await self.check_health()
            answer = await self._attempt(request, key)
        if isinstance(answer, Rejected):
            raise answer
        if _is_blank(answer):  # This run keeps it, and no other inherits it.
            self.meter.record(self.payer, Cost(), key, answer)
        else:
            self.cache.add(self.payer, Cost(), digest(key, self.provider.origin), answer)
        return answer

    async def _attempt(self, request: Request, key: str | None) -> Completion | Rejected:
        try:
            async with self._slots:
                return await self.retrier.run(lambda: self._send(request, key))
        except Rejected as refusal:
            return refusal

    async def _send(self, request: Request, key: str | None) -> Completion:
        size = request.prompt_bytes()
        async with self._throttle.slot(), self.meter.admit(self.worst_case(size, request.max_tokens)):
            try:
                completion = await self.provider.complete(request, int(key[:8], 16) if key else secrets.randbits(32))
            except TransientError as failure:
                if failure.timed_out:  # The provider may have gone on to the end, and charged for it.
                    self.meter.record(self.payer, self.cost(Usage(size // 4, request.max_tokens)))
                raise
            except asyncio.CancelledError:
                self.meter.record(self.payer, self.cost(Usage(size // 4)))
                raise
            kept = (key, completion) if key and not _is_blank(completion) else ()
            self.meter.record(self.payer, self.cost(completion.usage), *kept)
            return completion


def is_too_long(refusal: Rejected) -> bool:
    return bool(_TOO_LONG.search(str(refusal)))


def _is_blank(completion: Completion) -> bool:
    """Nothing came back, and no limit explains it."""
    reply = completion.reply
    return reply.finish_reason == "stop" and not (reply.text or reply.tool_calls)


def _is_suspect(answer: Completion | Rejected) -> bool:
    return not is_too_long(answer) if isinstance(answer, Rejected) else _is_blank(answer)
