"""Retries failed calls, and tells a request that cannot succeed from a provider that is down."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from metaharness.errors import FailsAlone, Outage
from metaharness.models.base import TransientError
from metaharness.reporter import Reporter

Result = TypeVar("Result")

_LONGEST_WAIT_SECONDS = 3600  # If a provider asks for a longer wait, the command stops.
_WAITS_ALWAYS_GRANTED = 2  # A call waits this often for as long as the provider asks, even beyond its patience.
_WAIT_WORTH_A_NOTE_SECONDS = 5
# A request fails alone once a trivial one has succeeded after each of this many of its failures in a row. On a server
# that drops half of all calls, that happens by chance to one request in 8,000.
_FAILURES_TO_FAIL_ALONE = 6
_LONGEST_PAUSE_WHILE_WELL = 1.5


class Retrier:
    """Retries the calls to one provider. As long as some of them succeed, the others keep trying."""

    def __init__(self, patience: float, reporter: Reporter) -> None:
        self._patience = patience
        self._reporter = reporter
        self._last_success = 0.0
        self._announced_wait_ends = 0.0

    async def run(
        self, attempt: Callable[[], Awaitable[Result]], server_is_well: Callable[[], Awaitable[bool]] | None = None
    ) -> Result:
        """Call `attempt` until it raises no `TransientError`, and return its result.

        Raise `Outage` if it fails for `patience` seconds in which no other call succeeds either. Raise `FailsAlone` if
        it keeps failing although `server_is_well` says that other requests succeed.
        """
        first_failure_at = None
        failures_while_well = 0
        retries = 0
        while True:
            try:
                result = await attempt()
            except TransientError as error:
                failure = error
            else:
                self._last_success = time.monotonic()
                return result

            if first_failure_at is None:
                first_failure_at = time.monotonic()
            is_out_of_patience = time.monotonic() - first_failure_at >= self._patience
            if failure.kind == "error":
                may_be_the_request = retries > 0
            else:  # An overloaded server may answer a trivial request and no real one, so it gets the whole patience.
                may_be_the_request = failure.kind == "no answer" and is_out_of_patience
            if server_is_well and may_be_the_request and await server_is_well():
                self._last_success = time.monotonic()
                failures_while_well += 1
            else:
                failures_while_well = 0
            if failures_while_well >= (_FAILURES_TO_FAIL_ALONE if failure.kind == "error" else 2):
                raise FailsAlone(f"this request failed {retries + 1} times while others succeeded ({failure})")

            seconds_left = max(first_failure_at, self._last_success) + self._patience - time.monotonic()
            if failures_while_well:
                seconds_left = min(seconds_left, _LONGEST_PAUSE_WHILE_WELL)
            await self._pause(failure, retries, seconds_left)
            retries += 1

    async def _pause(self, failure: TransientError, retries: int, seconds_left: float) -> None:
        """Wait before the next try, or raise `Outage` if there is to be none."""
        asked_for = failure.retry_after or 0
        if asked_for > _LONGEST_WAIT_SECONDS:
            raise Outage(f"The provider asks for a wait of {asked_for / 3600:.1f} hours ({failure}).") from failure
        is_granted_anyway = asked_for > 0 and retries < _WAITS_ALWAYS_GRANTED
        if seconds_left <= 0 and not is_granted_anyway:
            raise Outage(f"The model keeps failing for longer than model.patience ({failure}).") from failure

        # Part of the pause is random, so that calls do not all retry at once.
        backoff = min(0.1 * 2 ** min(retries, 8) * random.uniform(0.5, 1), max(0, seconds_left))
        if failure.retry_after is None:
            await asyncio.sleep(backoff)
            return
        is_worth_a_note = asked_for >= min(_WAIT_WORTH_A_NOTE_SECONDS, self._patience)
        if is_worth_a_note and time.monotonic() >= self._announced_wait_ends:
            self._announced_wait_ends = time.monotonic() + asked_for
            self._reporter.note(f"Waiting {asked_for:.0f} seconds, as the provider asks ({failure}).")
        await asyncio.sleep(asked_for + min(backoff, 0.2))
