"""Calls the user's grader and tools, which may be plain or `async`, within limits on concurrency and time."""

import asyncio
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from typing import Any


class DeadlinePassed(Exception):
    """It is no `TimeoutError`, since the answer may well be the cause, and to try again would not help."""


class CallTimer:
    """Times one call, and holds it to its deadline. Its waits for a turn and for the judge's model do not count."""

    def __init__(self, limit: float | None) -> None:
        self.seconds = 0.0
        self._limit = limit
        self._deadline: asyncio.Timeout | None = None  # It is set while the call runs.
        self._running_since: float | None = None
        self._pauses = 0

    async def run(self, awaitable: Awaitable[Any]) -> Any:
        """Return the awaitable's result, or raise `DeadlinePassed`."""
        try:
            async with asyncio.timeout(None) as deadline:
                self._deadline = deadline
                self._update()
                return await awaitable
        except TimeoutError:
            if deadline.expired():
                raise DeadlinePassed(f"still running after {self._limit:g} seconds") from None
            raise
        finally:
            self._deadline = None
            self._update()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self._update()
        try:
            yield
        finally:
            self._pauses -= 1
            self._update()

    def _update(self) -> None:
        """Add the time since the last update, and start or stop the clock and the deadline."""
        now = asyncio.get_running_loop().time()
        if self._running_since is not None:
            self.seconds += now - self._running_since
        self._running_since = now if self._deadline and not self._pauses else None
        if self._deadline and self._limit is not None and not self._deadline.expired():
            self._deadline.reschedule(None if self._pauses else now + self._limit - self.seconds)


class UserThreads:
    """Runs the user's functions on threads. With no `concurrency` there is one, and any number of `async` calls."""

    def __init__(self, concurrency: int | None) -> None:
        self._turns = asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        self._thread_turns = asyncio.Semaphore(concurrency or 1)
        self._idle: list[_Thread] = []

    async def call(self, function: Callable[[], Any], timer: CallTimer) -> Any:
        """Return the function's result, awaited if need be. Raise `DeadlinePassed` if the timer runs out."""
        async with self._turns:
            async with self._thread_turns:
                result = await timer.run(self._on_a_thread(function))
            if inspect.isawaitable(result):
                result = await timer.run(result)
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
