"""A lock on a file, for which a process waits without blocking its other tasks."""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

_POLL_SECONDS = 0.2


@asynccontextmanager
async def exclusive_lock(path: Path, before_waiting: Callable[[], None]) -> AsyncIterator[int]:
    """Wait for the lock on `path`, and yield its file descriptor.

    A child process that inherits the descriptor holds the lock too. It is free again when every holder has ended.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        if not _try_to_lock(file.fileno()):
            before_waiting()
            while not _try_to_lock(file.fileno()):
                await asyncio.sleep(_POLL_SECONDS)
        yield file.fileno()


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
