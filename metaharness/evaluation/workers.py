"""Starts workers, on whichever machines the executor offers."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from metaharness.errors import Outage
from metaharness.evaluation.connection import Connection, connected
from metaharness.evaluation.executor import Node
from metaharness.evaluation.slots import Slots
from metaharness.sandbox.base import Policy, Sandbox

_SPARE_PROCESSES = 32  # Beyond one fork for each slot.


@dataclass(frozen=True)
class Workers:
    nodes: Sequence[Node]
    slots: Slots  # Limits the examples that are in progress, over all workers.
    sandbox: Sandbox
    hidden: Sequence[Path]  # Paths that nothing in the sandbox may read.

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
    async def start(self, node: Node, memory_mb: int) -> AsyncIterator[Connection]:
        """Start a worker on a node, and end it with the block."""
        policy = Policy(hidden=self.hidden, memory_mb=memory_mb, processes=self.slots.size + _SPARE_PROCESSES)
        process = await node.start_worker(policy)
        async with connected(process) as connection:
            yield connection
