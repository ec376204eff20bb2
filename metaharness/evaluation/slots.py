"""Limits how many examples are in progress at once."""

import asyncio
import heapq
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count


@dataclass(frozen=True, order=True)
class _Waiter:
    place_in_line: int
    arrival: int
    granted: asyncio.Future[None] = field(compare=False)


class Slots:
    """A semaphore that serves earlier evaluations first, so that a cap leaves few of them half done."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.slot_seconds = 0.0  # The time for which slots were held, summed over the slots.
        self.busy_seconds = 0.0  # The time for which at least one slot was held.
        self._free = size
        self._waiters: list[_Waiter] = []  # A heap.
        self._places = count()
        self._arrivals = count()
        self._last_change = time.monotonic()

    def next_place_in_line(self) -> int:
        """Return the number with which a new evaluation takes its slots. A lower one is served first."""
        return next(self._places)

    @asynccontextmanager
    async def take(self, place_in_line: int = 0) -> AsyncIterator[None]:
        granted: asyncio.Future[None] = asyncio.Future()
        heapq.heappush(self._waiters, _Waiter(place_in_line, next(self._arrivals), granted))
        try:
            self._count_time()
            self._grant_free_slots()
            await granted
            yield
        finally:
            self._count_time()
            if granted.done() and not granted.cancelled():
                self._free += 1
            self._grant_free_slots()

    def _grant_free_slots(self) -> None:
        while self._free and self._waiters:
            waiter = heapq.heappop(self._waiters)
            if not waiter.granted.cancelled():
                self._free -= 1
                waiter.granted.set_result(None)

    def _count_time(self) -> None:
        now = time.monotonic()
        held = self.size - self._free
        if held:
            self.slot_seconds += held * (now - self._last_change)
            self.busy_seconds += now - self._last_change
        self._last_change = now
