"""`executor=ray`: workers and their containers on every node of a Ray cluster."""

import asyncio
import io
import logging
import os
import socket
import tarfile
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from metaharness.errors import UserError, require_extra
from metaharness.evaluation.connection import LINE_BYTES, NodeLost, Process
from metaharness.evaluation.executor import Node
from metaharness.evaluation.outpost import Outpost
from metaharness.reporter import Reporter
from metaharness.sandbox.base import Policy, Sandbox
from metaharness.tasks.base import Episode, EpisodeOpener, RecordEvent


class Ray:
    def __init__(self, address: str) -> None:
        self._address = address

    @asynccontextmanager
    async def open(self, sandbox: Sandbox, reporter: Reporter) -> AsyncIterator[Sequence[Node]]:
        require_extra("ray", "ray")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        try:
            host, _, port = self._address.rpartition(":")
            if port.isdigit() and "/" not in host:  # Ray itself would keep trying for minutes.
                socket.create_connection((host.strip("[]"), int(port)), 10).close()
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise UserError(
                f"No Ray cluster answers at {self._address}: `ray start` one, or set executor.address."
            ) from error
        try:
            outpost, nodes = ray.remote(Outpost), []
            for each in ray.nodes():
                if each["Alive"] and each["Resources"].get("CPU"):
                    there = NodeAffinitySchedulingStrategy(each["NodeID"], soft=False)
                    actor = outpost.options(scheduling_strategy=there, num_cpus=0, max_concurrency=100_000).remote()
                    nodes.append(_Node(actor, each["NodeManagerAddress"], reporter))
            try:
                await asyncio.gather(*(node.ask("confine", type(sandbox)) for node in nodes))
            except NodeLost as error:
                raise UserError(f"A node cannot run metaharness ({error}): install this version on each.") from error
            reporter.note(f"Evaluating on {len(nodes)} Ray nodes.")
            yield nodes
        finally:
            ray.shutdown()


class _Node:
    def __init__(self, actor: Any, address: str, reporter: Reporter) -> None:
        self.busy, self.lost = 0, False
        self._actor, self._address, self._reporter = actor, address, reporter

    async def ask(self, method: str, *arguments: Any) -> Any:
        from ray.exceptions import RayError

        try:
            value, fault = await self._actor.do.remote(method, *arguments)
        except RayError as error:
            if not self.lost:
                self._reporter.note(f"The node at {self._address} is lost. The others take over its examples.")
            self.lost = True
            raise NodeLost(" ".join(str(error).split())[-200:]) from error
        if fault:
            raise fault
        return value

    async def start_worker(self, policy: Policy) -> Process:
        await self.ask("spawn", name := uuid.uuid4().hex, policy)
        return _Worker(self, name)

    @asynccontextmanager
    async def open_remotely(self, opener: EpisodeOpener, folder: Path, record: RecordEvent) -> AsyncIterator[Episode]:
        async def serve(service: str | None, argument: Any) -> Any:
            value, fault, events = await self.ask("serve", name, service, argument)
            for kind, fields in events:
                record(kind, **fields)
            if fault:
                raise fault
            return value

        name, archive = uuid.uuid4().hex, io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as files:
            files.add(folder, ".")
        beginning = asyncio.create_task(self.ask("begin", name, opener, folder.name, archive.getvalue()))
        try:
            services = await asyncio.shield(beginning)
            yield Episode(partial(serve, None), {service: partial(serve, service) for service in services})
        finally:
            await asyncio.gather(beginning, return_exceptions=True)
            with suppress(NodeLost):
                await self.ask("end", name)


class _Worker:
    """A process on a node, with the streams of a local one. It is its own standard input."""

    def __init__(self, node: _Node, name: str) -> None:
        self.stdin, self.stdout, self.stderr = self, asyncio.StreamReader(LINE_BYTES), asyncio.StreamReader()
        self._node, self._name = node, name
        self._unsent, self._stopping, self._stirred = bytearray(), False, asyncio.Event()
        self._sender, self._life = asyncio.create_task(self._send()), asyncio.create_task(self._live())

    def write(self, content: bytes) -> None:
        self._unsent += content
        self._stirred.set()

    def terminate(self) -> None:
        self._stopping = True
        self._stirred.set()

    def is_closing(self) -> bool:
        return self._life.done()

    def close(self) -> None:
        self._sender.cancel()

    async def wait(self) -> int:
        if (code := await asyncio.shield(self._life)) is None:
            raise NodeLost
        return code

    async def _send(self) -> None:
        with suppress(NodeLost):
            while await self._stirred.wait() and not self._stopping:
                self._stirred.clear()
                content, self._unsent = bytes(self._unsent), bytearray()
                await self._node.ask("write", self._name, content)
            await self._node.ask("terminate", self._name)

    async def _live(self) -> int | None:
        async def receive(stream: str) -> None:
            with suppress(NodeLost):
                while content := await self._node.ask("read", self._name, stream):
                    getattr(self, stream).feed_data(content)

        try:
            await asyncio.gather(receive("stdout"), receive("stderr"))
            if not self._stopping:  # A node that is shutting down may end a worker first, which is no harness's fault.
                await asyncio.sleep(3)
            return int(await self._node.ask("wait", self._name))
        except NodeLost:
            return None
        finally:
            self.stdout.feed_eof()
            self.stderr.feed_eof()
