"""How many calls are in flight: halved when the provider says that they are too many, and raised again slowly."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from metaharness.models.base import TransientError


class Throttle:
    def __init__(self, most: int) -> None:
        self._most, self._limit, self._flying, self._cuts = most, float(most), 0, 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        turn: asyncio.Future[None] = asyncio.Future()
        self._waiting.append(turn)
        cuts = self._cuts
        try:
            self._admit()
            await turn
            cuts = self._cuts
            yield
            self._limit = min(self._most, self._limit + 1 / self._limit)
        except TransientError as failure:
            if failure.throttled and cuts == self._cuts:  # Calls that began before the last cut say nothing new.
                self._limit, self._cuts = max(1.0, min(self._limit, self._flying) / 2), cuts + 1
            raise
        finally:
            self._flying -= turn.done() and not turn.cancelled()
            self._admit()

    def _admit(self) -> None:
        while self._waiting and self._flying + 1 <= self._limit:
            if not (turn := self._waiting.popleft()).cancelled():
                self._flying += 1
                turn.set_result(None)
