"""An executor says on which machines harnesses and their containers run.

The data, the keys, the budget and the traces always stay with the host.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

from metaharness.evaluation.connection import Process, spawn_worker
from metaharness.reporter import Reporter
from metaharness.sandbox.base import Policy, Sandbox
from metaharness.tasks.base import RemoteOpener


class Node(Protocol):
    """One machine that can run workers."""

    examples_in_progress: int
    lost: bool

    @property
    def open_remotely(self) -> RemoteOpener | None:
        """A function that opens an episode on that machine, or None if it is the host's own."""

    async def start_worker(self, policy: Policy) -> Process: ...


class Executor(Protocol):
    def open(self, sandbox: Sandbox, reporter: Reporter) -> AbstractAsyncContextManager[Sequence[Node]]:
        """Get the nodes ready to run workers in this kind of sandbox, or raise `UserError`."""


class LocalNode:
    """The host's own machine."""

    open_remotely = None
    lost = False

    def __init__(self, sandbox: Sandbox) -> None:
        self.examples_in_progress = 0
        self._sandbox = sandbox

    async def start_worker(self, policy: Policy) -> Process:
        return await spawn_worker(self._sandbox, policy)


class Local:
    """`executor=local`: everything runs on the host's own machine."""

    @asynccontextmanager
    async def open(self, sandbox: Sandbox, reporter: Reporter) -> AsyncIterator[Sequence[Node]]:
        yield [LocalNode(sandbox)]
