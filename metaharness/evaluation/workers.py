"""Starts workers, on whichever machines the executor offers."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from metaharness.errors import Outage
from metaharness.evaluation.connection import connected
from metaharness.evaluation.executor import Node
from metaharness.evaluation.job import Job
from metaharness.evaluation.slots import Slots
from metaharness.sandbox.base import Policy, Sandbox

_SPARE_PROCESSES = 32  # Beyond one fork for each slot.


class Worker(Protocol):
    """Where one harness is loaded, learns and solves."""

    async def run(self, job: Job, command: str, **arguments: Any) -> Any:
        """Carry out a command. Return its value, or raise `HarnessFailure`."""

    async def is_alive(self) -> bool: ...


@dataclass(frozen=True)
class Workers:
    nodes: Sequence[Node]
    slots: Slots  # Limits the examples that are in progress, over all workers.
    sandbox: Sandbox
    hidden: Sequence[Path]  # Paths that nothing in the sandbox may read.
    reuses_forks: bool = False  # Whether a process that has solved an example goes on to another.
    secrets: Mapping[str, str] = field(default_factory=dict)  # Values that no trace may hold, by name.

    @property
    def live_nodes(self) -> list[Node]:
        """The nodes that are not lost. Raises `Outage` if there is none."""
        nodes = [node for node in self.nodes if not node.lost]
        if not nodes:
            raise Outage("Every node of the cluster is lost. What was not finished stays pending.")
        return nodes

    @property
    def max_slowdown(self) -> float:
        """How many times slower an example may compute while every slot is in use, and other programs run too."""
        processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return 4 * self.slots.size / processors + 16

    @asynccontextmanager
    async def start(self, node: Node, memory_mb: int) -> AsyncIterator[Worker]:
        """Start a worker on a node, and end it with the block."""
        policy = Policy(hidden=self.hidden, memory_mb=memory_mb, processes=self.slots.size + _SPARE_PROCESSES)
        process = await node.start_worker(policy)
        async with connected(process, reuses_forks=self.reuses_forks) as connection:
            yield connection
