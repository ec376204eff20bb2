"""Has the commands of outside proposers wait for each other, where a second `search` would be refused."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from metaharness.file_lock import exclusive_lock
from metaharness.runs import folder


@asynccontextmanager
async def in_queue(run_path: Path, note: Callable[[str], None]) -> AsyncIterator[None]:
    """Wait until no other `ask`, `tell` or paying tool is at work on a run, and keep them out until the block ends."""
    if not folder.is_run(run_path):
        yield
        return
    async with exclusive_lock(run_path / ".queue", lambda: note("Waiting for another command on this run to finish.")):
        yield
