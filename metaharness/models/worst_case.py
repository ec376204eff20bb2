"""Bounds what a call can cost, so that a cap holds even with many calls in flight."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from metaharness.models.base import Usage
from metaharness.models.ledger import Cost
from metaharness.models.meter import Meter

_UNMEASURED_TEMPLATE_TOKENS = 8192  # What a server is assumed to add to a prompt, until a reply has shown better.


class WorstCase:
    """No token is shorter than a byte. But a server adds a chat template, and perhaps a system prompt of its own.

    So the bound on those is learnt from the usage that the server reports.
    """

    def __init__(self, meter: Meter, cost_of: Callable[[Usage], Cost]) -> None:
        self._meter = meter
        self._cost_of = cost_of
        self._shortest_prompt_tokens: int | None = None  # The template cannot be longer than a whole prompt was.
        self._most_extra_prompt_tokens = 0
        self._most_extra_reply_tokens = 0
        self._first_call = asyncio.Lock()

    def of(self, prompt_bytes: int, max_tokens: int) -> Cost:
        """Return the most that a call can cost, as far as the replies so far show."""
        template_tokens = min(self._shortest_prompt_tokens or 0, _UNMEASURED_TEMPLATE_TOKENS)
        extra_prompt_tokens = max(template_tokens, self._most_extra_prompt_tokens)
        return self._cost_of(Usage(prompt_bytes + extra_prompt_tokens, max_tokens + self._most_extra_reply_tokens))

    def learn_from(self, usage: Usage, prompt_bytes: int, max_tokens: int) -> None:
        """Take note of what a call of this size was billed for."""
        if self._shortest_prompt_tokens is None or usage.prompt_tokens < self._shortest_prompt_tokens:
            self._shortest_prompt_tokens = usage.prompt_tokens
        self._most_extra_prompt_tokens = max(self._most_extra_prompt_tokens, usage.prompt_tokens - prompt_bytes)
        self._most_extra_reply_tokens = max(self._most_extra_reply_tokens, usage.completion_tokens - max_tokens)

    @asynccontextmanager
    async def reserved(self, prompt_bytes: int, max_tokens: int) -> AsyncIterator[None]:
        """Reserve a call's worst case under the caps while the block runs, or raise `BudgetSpent`.

        Until the first reply, a generous template is assumed. If the caps have no room for that, one call goes alone.
        """
        if self._shortest_prompt_tokens is None:
            generous = self.of(prompt_bytes + _UNMEASURED_TEMPLATE_TOKENS, max_tokens)
            if self._meter.has_room_for(generous):
                async with self._meter.admit(generous):
                    yield
                return
            async with self._first_call:
                if self._shortest_prompt_tokens is None:
                    async with self._meter.admit(self.of(prompt_bytes, max_tokens)):
                        yield
                    return
        async with self._meter.admit(self.of(prompt_bytes, max_tokens)):
            yield
