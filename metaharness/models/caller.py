"""Gets one sound reply from a provider: it retries, keeps to the caps, and records all that may have been billed."""

import asyncio
import secrets
import time
from dataclasses import replace
from functools import partial

from metaharness.errors import FailsAlone, Outage, Rejected
from metaharness.models import prices, replies
from metaharness.models.base import Completion, Provider, Request, TransientError, Usage
from metaharness.models.cut_prompts import CutPromptCheck
from metaharness.models.failures import is_too_long
from metaharness.models.ledger import Cost
from metaharness.models.meter import Meter
from metaharness.models.retry import Retrier
from metaharness.models.throttle import Throttle
from metaharness.models.tokens import BYTES_PER_TOKEN, most_prompt_tokens
from metaharness.models.worst_case import WorstCase
from metaharness.reporter import Reporter

_HEALTH_CHECK_PAUSES = (0, 0.2, 1)  # The seconds to wait before each try.
_TRIVIAL_MESSAGES = [{"role": "user", "content": "Reply with the word OK."}]


class Caller:
    """All who call one provider share one of these, and so its limit on calls at once and what it has learnt."""

    def __init__(self, provider: Provider, meter: Meter, reporter: Reporter) -> None:
        self.provider = provider
        self.reporter = reporter
        self.tariff = prices.tariff(provider)
        if self.tariff is None:
            meter.priced = False
        self.retrier = Retrier(provider.settings.patience, reporter)
        self.worst_case = WorstCase(meter, self.cost)
        self._meter = meter
        self._is_remote = provider.vendor != ""
        self._slots = asyncio.Semaphore(provider.settings.concurrency)
        self._throttle = Throttle(provider.settings.concurrency)
        self._cut_prompts = CutPromptCheck(provider)
        self._model_reasons = False
        self._health_check_lock = asyncio.Lock()
        self._health_checks_passed = 0
        self._probe_lock = asyncio.Lock()
        self._last_probe_at = 0.0
        self._last_probe_succeeded = False

    def cost(self, usage: Usage) -> Cost:
        """Return the cost of one call. If the model's price is unknown, the dollars are 0."""
        usd = self.tariff(usage) if self.tariff else 0.0
        return Cost(calls=1, tokens=usage.prompt_tokens + usage.completion_tokens, usd=usd)

    async def call(self, request: Request, payer: str, seed: int) -> Completion:
        """Return a reply, or raise `Rejected` if the request is at fault. Every call is charged to `payer`.

        A refusal or an empty reply is passed on only if it comes again from a server that is well.
        """
        send = partial(self._send_with_retries, payer=payer, seed=seed)
        # A server would end a reply at a stop string in its reasoning. So for such a model only we apply the stops.
        sent = _without_stops(request) if self._model_reasons else request
        answer = await send(sent)
        if _is_blank(answer) and sent.stop and (self._is_remote or self._model_reasons):
            sent = _without_stops(request)
            answer = await send(sent)
        elif self._is_remote and _may_be_server_fault(answer):
            answer = await send(sent)
        if self._is_remote and _may_be_server_fault(answer):
            await self.check_health(payer)
            answer = await send(sent)
        return await self._finish(request, answer, payer)

    async def sample(self, request: Request, payer: str) -> Completion:
        """Return a new random reply, even an empty one, or raise `Rejected`."""
        answer = await self._send_with_retries(request, payer, seed=None)
        if isinstance(answer, Rejected) and not is_too_long(answer):
            await self.check_health(payer)
        return await self._finish(request, answer, payer)

    async def check_health(self, payer: str) -> None:
        """Raise `Outage` if even a plain request is refused or gets an empty reply. No harness is to blame for that."""
        passed_before = self._health_checks_passed
        settings = self.provider.settings
        async with self._health_check_lock:
            if self._health_checks_passed > passed_before:
                return  # Another caller's check passed while this one waited for the lock.
            probe = Request(
                messages=_TRIVIAL_MESSAGES, max_tokens=settings.max_tokens, temperature=settings.temperature
            )
            for pause in _HEALTH_CHECK_PAUSES:
                await asyncio.sleep(pause)
                answer = await self._send_with_retries(probe, payer, seed=None)
                if isinstance(answer, Completion) and not replies.is_blank(answer):
                    self._health_checks_passed += 1
                    return
        cause = answer if isinstance(answer, Rejected) else "its replies are empty"
        raise Outage(
            f"{settings.name} fails even a plain request ({cause}). Check the server and the model's settings."
        )

    async def _finish(self, request: Request, answer: Completion | Rejected, payer: str) -> Completion:
        if isinstance(answer, Rejected):
            raise answer
        if self._is_remote:
            await self._cut_prompts.check(request, answer, partial(self._send_with_retries, payer=payer, seed=None))
        return replies.ended_at_stops(answer, request.stop)

    async def _send_with_retries(self, request: Request, payer: str, seed: int | None) -> Completion | Rejected:
        """Send a request, retrying transient failures. A refusal is returned, not raised."""
        try:
            async with self._slots:
                return await self.retrier.run(partial(self._send, request, payer, seed), partial(self._is_well, payer))
        except Rejected as refusal:
            return refusal

    async def _is_well(self, payer: str) -> bool:
        """Return whether a trivial request succeeds now. Callers that ask at the same time share one request."""
        asked_at = time.monotonic()
        async with self._probe_lock:
            if self._last_probe_at < asked_at:
                self._last_probe_at = time.monotonic()
                try:
                    await self._send(Request(messages=_TRIVIAL_MESSAGES, max_tokens=16, temperature=0), payer, None)
                except (TransientError, Rejected):
                    self._last_probe_succeeded = False
                else:
                    self._last_probe_succeeded = True
            return self._last_probe_succeeded

    async def _send(self, request: Request, payer: str, seed: int | None) -> Completion:
        """Send a request once, and record what it cost."""
        size = most_prompt_tokens(request)
        async with self._throttle.slot(), self.worst_case.reserved(size, request.max_tokens):
            sent_at = time.monotonic()
            try:
                completion = await self.provider.complete(request, secrets.randbits(32) if seed is None else seed)
            except TransientError as failure:
                if failure.usage:
                    self._meter.record(payer, self.cost(failure.usage))
                elif failure.billed:
                    self._meter.record(payer, self.worst_case.of(size, request.max_tokens))
                raise
            except asyncio.CancelledError:
                self._meter.record(payer, self.cost(Usage(request.prompt_bytes() // BYTES_PER_TOKEN)))
                raise
            completion = replace(completion, seconds=round(time.monotonic() - sent_at, 4))
            self._meter.record(payer, self.cost(completion.usage))
            self.worst_case.learn_from(completion.usage, size, request.max_tokens)
        completion = replies.with_reasoning_apart(completion, request)
        if completion.reply.reasoning:
            self._model_reasons = True
        return completion


def _without_stops(request: Request) -> Request:
    return request.model_copy(update={"stop": []})


def _is_blank(answer: Completion | Rejected) -> bool:
    return isinstance(answer, Completion) and replies.is_blank(answer)


def _may_be_server_fault(answer: Completion | Rejected) -> bool:
    """Return whether an answer is an empty reply, or a refusal that nothing about the request is known to explain."""
    if isinstance(answer, Rejected):
        return not is_too_long(answer) and not isinstance(answer, FailsAlone)
    return replies.is_blank(answer)
