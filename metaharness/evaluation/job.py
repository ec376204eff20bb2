"""What the host allows and provides while a worker carries out one command."""

import time
from collections.abc import Mapping
from typing import Any

from metaharness.errors import Rejected
from metaharness.evaluation.limits import HarnessFailure, LimitExceeded
from metaharness.evaluation.wire import OUTPUT_BYTES
from metaharness.runs.trace import Trace
from metaharness.tasks.base import Service, TrialCost

_SERVICES_WITH_OWN_CAPS = ("llm", "log", "count_tokens")


class Job:
    """Answers the harness's calls to services, writes its output to the trace, and holds both to their caps.

    `seconds` is the harness's own time. The time that it waits for a service does not count. Nor does the time
    that it waits for a processor, which is taken to slow its computing by a factor of at most `max_slowdown`.
    """

    def __init__(
        self,
        trace: Trace,
        services: Mapping[str, Service],
        seconds: float,
        max_actions: int = 0,
        max_slowdown: float = 1,
        cost: TrialCost | None = None,
    ) -> None:
        self.cost = cost or TrialCost()
        self.max_slowdown = max_slowdown
        self.trace = trace
        self.seconds = seconds
        self.notes: dict[str, Any] = {}  # All that the harness has passed to `ctx.log`.
        self._services = {**services, "log": self._log}
        self._max_actions = max_actions
        self._actions = 0
        self._output_bytes = 0

    async def answer(self, service: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Serve one call of the harness, and return the message that goes back to it."""
        if service not in _SERVICES_WITH_OWN_CAPS:
            self._actions += 1
        if self._actions > self._max_actions:
            raise LimitExceeded(
                f"over the cap of {self._max_actions} calls to the corpus, the embedder, the shell and tools"
            )
        try:
            if service not in self._services:
                raise Rejected(f"this task has no {service}")
            return {"value": await self._serve_and_time(service, arguments)}
        except Rejected as error:
            self.trace.add("refused", call=service, text=str(error))
            return {"refused": str(error)}

    def own_seconds(self, elapsed: float, cpu_seconds: float) -> float:
        """Return how much of the time that has elapsed between calls the harness has spent computing or sleeping."""
        sleeping = max(0, elapsed - cpu_seconds * self.max_slowdown)
        return min(elapsed, cpu_seconds + sleeping)

    def record_own_time(self, reported: Any) -> None:
        """Add the harness's computing and sleeping to the cost, as `OwnTime` has read them."""
        match reported:
            case {"cpu": float(cpu), "slept": float(slept), "between_calls": float(between_calls)}:
                self.cost.add(max(0, cpu, cpu + slept, self.own_seconds(between_calls, cpu)))

    def record_print(self, text: Any) -> None:
        if text:
            self.trace.add("print", text=text)
            self.count_output(text)

    def count_output(self, value: Any) -> None:
        """Raise `HarnessFailure` if the harness's prints, notes and answer have grown too large together."""
        self._output_bytes += len(str(value).encode(errors="replace"))
        if self._output_bytes > OUTPUT_BYTES:
            raise HarnessFailure(f"over the cap of {OUTPUT_BYTES:,} bytes of output")

    async def _serve_and_time(self, service: str, arguments: dict[str, Any]) -> Any:
        began_at = time.monotonic()
        entries_before = self.cost.entries
        try:
            return await self._services[service](arguments)
        finally:
            if service not in _SERVICES_WITH_OWN_CAPS and self.cost.entries == entries_before:
                self.cost.add(time.monotonic() - began_at)

    async def _log(self, fields: dict[str, Any]) -> None:
        self.count_output(fields)
        self.trace.add("log", fields=fields)
        self.notes |= fields
