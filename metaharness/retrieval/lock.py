"""The file lock that keeps two processes from building the same part of a corpus."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from metaharness.reporter import Reporter


@asynccontextmanager
async def exclusive_lock(path: Path, reporter: Reporter) -> AsyncIterator[int]:
    """Wait for the lock on `path`, and yield its file descriptor.

    A child process that inherits the descriptor holds the lock too. It is free again when every holder has ended.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        with reporter.step("waiting for another process that is building this corpus", 0, ""):
            while not _try_to_lock(file.fileno()):
                await asyncio.sleep(0.2)
        yield file.fileno()


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
