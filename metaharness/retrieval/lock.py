"""The lock that keeps two processes from building the same part of a corpus."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path

from metaharness.file_lock import exclusive_lock
from metaharness.reporter import Reporter


def building_lock(path: Path, reporter: Reporter) -> AbstractAsyncContextManager[int]:
    return exclusive_lock(path, lambda: reporter.note("Waiting for another process that is building this corpus."))
