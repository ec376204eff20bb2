"""Calls the user's grader and tools, which may be plain or `async`, within limits on concurrency and time."""

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any


class DeadlinePassed(Exception):
    """It is no `TimeoutError`, since the answer may well be the cause, and to try again would not help."""


@dataclass
class CallTimer:
    """The time for which a call has run, without its wait for a turn."""

    seconds: float = 0


class UserThreads:
    """Runs the user's functions on threads. With no `concurrency` there is one, and any number of `async` calls."""

    def __init__(self, concurrency: int | None) -> None:
        self._turns = asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        self._thread_turns = asyncio.Semaphore(concurrency or 1)
        self._idle: list[_Thread] = []

    async def call(self, function: Callable[[], Any], seconds: float | None, timer: CallTimer | None = None) -> Any:
        """Return the function's result, awaited if need be. Raise `DeadlinePassed` if that takes over `seconds`."""
        if timer is None:
            timer = CallTimer()
        async with self._turns:
            async with self._thread_turns:
                result = await _within(self._on_a_thread(function), seconds, timer)
            if inspect.isawaitable(result):
                result = await _within(result, seconds, timer)
        return result

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()

    async def _on_a_thread(self, function: Callable[[], Any]) -> Any:
        thread = self._idle.pop() if self._idle else _Thread()
        outcome = thread.submit(function)
        try:
            return await asyncio.wrap_future(outcome)
        finally:
            if outcome.done():
                self._idle.append(thread)
            else:  # Python cannot stop a thread, so it is left to itself.
                thread.end()


async def _within(awaitable: Any, seconds: float | None, timer: CallTimer) -> Any:
    began_at = time.monotonic()
    try:
        async with asyncio.timeout(None if seconds is None else seconds - timer.seconds) as deadline:
            return await awaitable
    except TimeoutError:
        if deadline.expired():
            raise DeadlinePassed(f"still running after {seconds:g} seconds") from None
        raise
    finally:
        timer.seconds += time.monotonic() - began_at


class _Thread:
    """Unlike those of a `ThreadPoolExecutor`, this one does not keep the program from ending if its call hangs."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        outcome: Future[Any] = Future()
        self._calls.put((function, outcome))
        return outcome

    def end(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        for function, outcome in iter(self._calls.get, None):
            if not outcome.set_running_or_notify_cancel():
                continue
            try:
                outcome.set_result(function())
            except (SystemExit, StopIteration, KeyboardInterrupt) as error:  # These would break the event loop.
                outcome.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                outcome.set_exception(error)


def takes_context(function: Callable[..., Any], *, after: int) -> bool:
    """Return whether a function needs one more positional argument after its first few, which is then the context."""
    with suppress(ValueError, TypeError):  # A built-in may have no signature.
        parameters = list(inspect.signature(function).parameters.values())[after:]
        return any(
            parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            for parameter in parameters
        )
    return False
