"""Backing off, and telling a rough patch from an outage."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeVar

from metaharness.errors import Outage
from metaharness.models.base import TransientError

T = TypeVar("T")


class Retrier:
    """Shared by all calls to one provider. While any of them succeeds, the rest keep trying."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._last_success = 0.0

    async def run(self, attempt: Callable[[], Awaitable[T]]) -> T:
        first_failure = None
        for tries in count():
            try:
                result = await attempt()
            except TransientError as failure:
                now = time.monotonic()
                first_failure = first_failure or now
                left = max(first_failure, self._last_success) + self._patience - now
                if left <= (failure.retry_after or 0):
                    raise Outage(f"The model keeps failing for longer than model.patience ({failure}).") from failure
                backoff = min(0.1 * 2 ** min(tries, 8) * random.uniform(0.5, 1), left)
                await asyncio.sleep(backoff if failure.retry_after is None else failure.retry_after + min(backoff, 0.2))
            else:
                self._last_success = time.monotonic()
                break
        return result
