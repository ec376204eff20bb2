"""Adapts the number of calls in flight to a provider's rate limit."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from metaharness.models.base import TransientError


class Throttle:
    """A limit on calls in flight. It is halved when the provider throttles a call, and rises slowly with successes."""

    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._limit = float(max_calls)
        self._in_flight = 0
        self._times_halved = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait until one more call fits under the limit, and count it as in flight while the block runs."""
        admitted: asyncio.Future[None] = asyncio.Future()
        self._waiting.append(admitted)
        times_halved_at_start = self._times_halved
        try:
            self._admit_waiting_calls()
            await admitted
            times_halved_at_start = self._times_halved
            yield
            self._limit = min(self._max_calls, self._limit + 1 / self._limit)
        except TransientError as failure:
            # A call that began before the last halving says nothing about the present limit.
            if failure.kind == "throttled" and times_halved_at_start == self._times_halved:
                self._limit = max(1.0, min(self._limit, self._in_flight) / 2)
                self._times_halved += 1
            raise
        finally:
            if admitted.done() and not admitted.cancelled():
                self._in_flight -= 1
            self._admit_waiting_calls()

    def _admit_waiting_calls(self) -> None:
        while self._waiting and self._in_flight + 1 <= self._limit:
            admitted = self._waiting.popleft()
            if not admitted.cancelled():
                self._in_flight += 1
                admitted.set_result(None)
