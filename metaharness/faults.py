"""Decides whose fault a failed example is.

- **The harness's.** It raised, passed a limit or made a request that cannot succeed. The example scores 0. So it does
  if a user's grader raises on its answer.
- **The provider's, the grader's connection's or the machine's.** The example gets no score. It is tried again, and if
  that does not help it stays pending, and the command ends with `Outage`.

`models/failures.py` sorts a provider's errors into these kinds.
"""

import asyncio
import errno
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from metaharness.errors import InfrastructureError, Outage, last_line

T = TypeVar("T")

_MEGABYTE = 1 << 20
_FULL_DISK_BYTES = 1 << 16
_LONGEST_GRADER_PATIENCE = 15  # In seconds. Unlike a model's client, a user's grader may have retried already.
# Libraries have exceptions of their own for these, which do not inherit from Python's.
_PASSING_ERROR_NAME = re.compile(
    r"""
      Connect(ion)?Error | Timeout | TimedOut | NetworkError | ServerDisconnected | ^gaierror$ | ^URLError$
    | ProtocolError | IncompleteRead | ChunkedEncodingError | ClientPayloadError | SSLEOFError   # A reply broke off.
    """,
    re.VERBOSE,
)
_NO_ROUTE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH)


class _MachineLimit(NamedTuple):
    kind: int
    option: str  # Of `ulimit`.
    needed: int
    symptom: str  # A pattern for the error that a harness gets from this limit.


def is_passing(error: BaseException) -> bool:
    """Return whether a grader's exception comes from a connection, a timeout or a busy service, and so may pass."""
    if isinstance(error, subprocess.TimeoutExpired):
        return False  # The grader has run the answer as a program, and that did not end.
    if isinstance(error, BaseExceptionGroup):
        return all(is_passing(member) for member in error.exceptions)
    if isinstance(error, OSError) and error.errno in _NO_ROUTE:
        return True
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", error), "status_code", None)
    status = status or getattr(error, "status", None)
    if isinstance(status, int):
        return status in (408, 429) or status >= 500
    if isinstance(error, ConnectionError | TimeoutError):
        return True
    return any(_PASSING_ERROR_NAME.search(kind.__name__) for kind in type(error).__mro__)


async def retry_grader(grade: Callable[[], Awaitable[T]], patience: float) -> T:
    """Call a grader until it raises no passing error. Raise `Outage` if it goes on raising them."""
    give_up_at = time.monotonic() + min(patience, _LONGEST_GRADER_PATIENCE)
    pause = 0.05
    tries = 0
    while True:
        tries += 1
        try:
            return await grade()
        except Exception as error:
            if not is_passing(error):
                raise
            if tries >= 3 and time.monotonic() >= give_up_at:
                cause = f"{type(error).__name__}: {error}"
                raise Outage(f"The grader keeps failing ({cause}). Its examples stay pending.") from error
        await asyncio.sleep(pause)
        pause = min(2 * pause, 1)


def raise_if_machine_is_at_fault(failure: str, *, memory_mb: int) -> None:
    """Look at what seems to be a harness's failure, and raise if the machine may have caused it."""
    if shutil.disk_usage(tempfile.gettempdir()).free < _FULL_DISK_BYTES:
        raise OSError(errno.ENOSPC, "No space left on device", tempfile.gettempdir())

    cause = last_line(failure)
    for limit in _limits_that_harnesses_need(memory_mb):
        _, most_allowed = resource.getrlimit(limit.kind)
        is_too_low = most_allowed != resource.RLIM_INFINITY and most_allowed < limit.needed
        if is_too_low and re.search(limit.symptom, cause):
            raise Outage(f"A harness failed ({cause}) under this machine's low `ulimit {limit.option}`: raise that.")

    # The kernel kills a process with SIGKILL when the machine runs out of memory.
    if cause == f"the harness's process ended with code {128 + signal.SIGKILL}" and "stopped: " not in failure:
        raise Outage("A worker was killed, perhaps for lack of memory. Free some, or lower model.concurrency.")
    if cause == f"its process ended with code {-signal.SIGKILL}":
        raise InfrastructureError("its process was killed", maybe_harness_fault=True)


def _limits_that_harnesses_need(memory_mb: int) -> list[_MachineLimit]:
    return [
        _MachineLimit(resource.RLIMIT_FSIZE, "-f", 16 * _MEGABYTE, "File too large"),
        _MachineLimit(resource.RLIMIT_AS, "-v", memory_mb * _MEGABYTE, "MemoryError|allocate|map segment|new thread"),
        _MachineLimit(resource.RLIMIT_NOFILE, "-n", 1024, "Too many open files"),
        _MachineLimit(resource.RLIMIT_NPROC, "-u", 4096, "new thread|temporarily unavailable"),
        _MachineLimit(resource.RLIMIT_CPU, "-t", 3600, "process ended with code"),
    ]
