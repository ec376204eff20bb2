"""Times a harness's own computing and sleeping. This runs in a worker, inside the sandbox."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

# These are bound before any harness is loaded, so one that replaces the clocks in `time` does not replace them.
from time import monotonic, process_time, sleep


class OwnTime:
    """The time of one call of `solve`. It takes the place of `time.sleep`, so that a sleep is known as one."""

    def __init__(self) -> None:
        time.sleep = self._sleep  # type: ignore[assignment]
        self.start()

    def start(self) -> None:
        self._began_at = monotonic()
        self._cpu_at_start = process_time()
        self._slept = 0.0
        self._waited_for_host = 0.0

    @contextmanager
    def waiting_for_host(self) -> Iterator[None]:
        began_at = monotonic()
        try:
            yield
        finally:
            self._waited_for_host += monotonic() - began_at

    def read(self) -> dict[str, float]:
        elapsed = monotonic() - self._began_at
        return {
            "cpu": process_time() - self._cpu_at_start,
            "slept": min(self._slept, elapsed),  # Threads may have slept at the same time.
            "between_calls": elapsed - self._waited_for_host,
        }

    def _sleep(self, seconds: float) -> None:
        sleep(seconds)
        self._slept += seconds
