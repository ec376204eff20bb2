"""Where harnesses and their containers run. Data, keys, the budget and the traces stay with the host."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

from metaharness.evaluation.connection import Process, spawn
from metaharness.reporter import Reporter
from metaharness.sandbox.base import Policy, Sandbox
from metaharness.tasks.base import RemoteOpener


class Node(Protocol):
    busy: int  # Examples that it is working on.
    lost: bool

    @property
    def open_remotely(self) -> RemoteOpener | None:
        """Opens an episode there, if that is not here."""

    async def start_worker(self, policy: Policy) -> Process: ...


class Executor(Protocol):
    def open(self, sandbox: Sandbox, reporter: Reporter) -> AbstractAsyncContextManager[Sequence[Node]]: ...


class ThisMachine:
    open_remotely = None
    lost = False

    def __init__(self, sandbox: Sandbox) -> None:
        self.busy, self._sandbox = 0, sandbox

    async def start_worker(self, policy: Policy) -> Process:
        return await spawn(self._sandbox, policy)


class Local:
    @asynccontextmanager
    async def open(self, sandbox: Sandbox, reporter: Reporter) -> AsyncIterator[Sequence[Node]]:
        yield [ThisMachine(sandbox)]
