"""Retries failed calls with exponential backoff, until the failures amount to an outage."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from metaharness.errors import Outage
from metaharness.models.base import TransientError

Result = TypeVar("Result")


class Retrier:
    """Retries the calls to one provider. As long as some of them succeed, the others keep trying."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._last_success = 0.0

    async def run(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Call `attempt` until it raises no `TransientError`, and return its result.

        Raise `Outage` if it fails for `patience` seconds in which no other call succeeds either.
        """
        first_failure = None
        retries = 0
        while True:
            try:
                result = await attempt()
            except TransientError as failure:
                now = time.monotonic()
                if first_failure is None:
                    first_failure = now
                seconds_left = max(first_failure, self._last_success) + self._patience - now
                if seconds_left <= (failure.retry_after or 0):
                    raise Outage(f"The model keeps failing for longer than model.patience ({failure}).") from failure
                await asyncio.sleep(_pause(retries, seconds_left, failure.retry_after))
                retries += 1
            else:
                self._last_success = time.monotonic()
                return result


def _pause(retries: int, seconds_left: float, retry_after: float | None) -> float:
    """Return the seconds to wait before the next try. Part of it is random, so that calls do not all retry at once."""
    backoff: float = 0.1 * 2 ** min(retries, 8) * random.uniform(0.5, 1)
    backoff = min(backoff, seconds_left)
    if retry_after is None:
        return backoff
    return retry_after + min(backoff, 0.2)
