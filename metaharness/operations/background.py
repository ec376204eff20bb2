"""An event loop on a thread of its own, so that plain calls work in a notebook, where a loop is already running."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, AsyncExitStack, closing
from typing import Any, TypeVar

from metaharness.concurrency import run_concurrently
from metaharness.export.serving import ExportServer

T = TypeVar("T")


class BackgroundLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine, and wait for its result. On Ctrl-C it is cancelled, and clears up before that is raised."""
        if self.closed:
            coroutine.close()
            raise ValueError("it has been closed")
        started: Future[asyncio.Task[T]] = Future()
        ended: Future[asyncio.Task[T]] = Future()

        def start() -> None:
            task = self._loop.create_task(coroutine)
            task.add_done_callback(ended.set_result)
            started.set_result(task)

        self._loop.call_soon_threadsafe(start)
        try:
            wait([ended])
        except KeyboardInterrupt:
            self._loop.call_soon_threadsafe(started.result().cancel)
            wait([ended])
            raise
        finished_task = ended.result()
        return finished_task.result()

    @property
    def closed(self) -> bool:
        return self._loop.is_closed()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class BackgroundServer:
    """An export's server, on a background loop of its own."""

    def __init__(self, opening: AbstractAsyncContextManager[ExportServer]) -> None:
        self._loop = BackgroundLoop()
        self._resources = AsyncExitStack()
        try:
            self._server = self._loop.run(self._resources.enter_async_context(opening))
        except BaseException:
            self.close()
            raise

    def solve_many(self, inputs: Sequence[Any]) -> list[Any]:
        return self._loop.run(run_concurrently(self._server.solve(input) for input in inputs))

    def close(self) -> None:
        if not self._loop.closed:
            with closing(self._loop):
                self._loop.run(self._resources.aclose())
