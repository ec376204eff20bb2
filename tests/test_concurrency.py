"""Tests of running coroutines at the same time."""

import asyncio
from contextlib import suppress

import pytest

from metaharness.concurrency import run_concurrently
from metaharness.errors import BudgetSpent
from metaharness.search.budget import time_limit

pytestmark = pytest.mark.fast


async def fail():
    raise ValueError("the corpus is not ready")


def test_a_time_cap_still_works_after_an_error_was_handled():
    async def search():
        async with time_limit(hours=0.00001, seconds_spent=0):
            with suppress(ValueError):
                await run_concurrently([fail()])
            await asyncio.Event().wait()

    with pytest.raises(BudgetSpent):
        asyncio.run(search())


def test_cancelling_the_caller_waits_for_each_coroutine_to_clean_up():
    cleaned_up = []

    async def work(started):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            cleaned_up.append(True)

    async def cancel_the_caller():
        started = asyncio.Event()
        caller = asyncio.create_task(run_concurrently([work(started), work(started)]))
        await started.wait()
        caller.cancel()
        with pytest.raises(asyncio.CancelledError):
            await caller
        assert cleaned_up == [True, True]

    asyncio.run(cancel_the_caller())
