"""`executor=ray`: workers, and the containers of their examples, run on every node of a Ray cluster."""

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
from metaharness.evaluation.connection import NodeLost, Process
from metaharness.evaluation.executor import Node
from metaharness.evaluation.node_server import GRADER, NodeServer
from metaharness.evaluation.wire import LINE_BYTES
from metaharness.reporter import Reporter
from metaharness.sandbox.base import Policy, Sandbox
from metaharness.tasks.base import Episode, EpisodeOpener, RecordEvent

_CONNECT_SECONDS = 10
_NODE_SHUTDOWN_SECONDS = 3


class Ray:
    def __init__(self, address: str) -> None:
        self._address = address

    @asynccontextmanager
    async def open(self, sandbox: Sandbox, reporter: Reporter) -> AsyncIterator[Sequence[Node]]:
        require_extra("ray", "ray")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        self._connect()
        try:
            nodes = _start_node_servers(reporter)
            try:
                await asyncio.gather(*(node.call("prepare_sandbox", type(sandbox)) for node in nodes))
            except NodeLost as error:
                raise UserError(f"A node cannot run metaharness ({error}): install this version on each.") from error
            reporter.note(f"Evaluating on {len(nodes)} Ray nodes.")
            yield nodes
        finally:
            ray.shutdown()

    def _connect(self) -> None:
        import ray

        host, _, port = self._address.rpartition(":")
        try:
            if port.isdigit() and "/" not in host:  # Try the port first, since Ray would keep trying it for minutes.
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise UserError(
                f"No Ray cluster answers at {self._address}: `ray start` one, or set executor.address."
            ) from error


def _start_node_servers(reporter: Reporter) -> list["_RemoteNode"]:
    """Start a `NodeServer` on each node that is alive and has a CPU."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    actor_class = ray.remote(NodeServer)
    nodes = []
    for description in ray.nodes():
        if description["Alive"] and description["Resources"].get("CPU"):
            on_that_node = NodeAffinitySchedulingStrategy(description["NodeID"], soft=False)
            server = actor_class.options(scheduling_strategy=on_that_node, num_cpus=0, max_concurrency=100_000).remote()
            nodes.append(_RemoteNode(server, description["NodeManagerAddress"], reporter))
    return nodes


class _RemoteNode:
    """The host's end of a `NodeServer`."""

    def __init__(self, server: Any, address: str, reporter: Reporter) -> None:
        self.examples_in_progress = 0
        self.lost = False
        self._server = server
        self._address = address
        self._reporter = reporter

    async def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the node's server. Raise its error, or `NodeLost` if it cannot be reached."""
        from ray.exceptions import RayError

        try:
            value, error = await self._server.call.remote(method, *arguments)
        except RayError as ray_error:
            if not self.lost:
                self._reporter.note(f"The node at {self._address} is lost. The others take over its examples.")
            self.lost = True
            raise NodeLost(" ".join(str(ray_error).split())[-200:]) from ray_error
        if error:
            raise error
        return value

    async def start_worker(self, policy: Policy) -> Process:
        worker_id = uuid.uuid4().hex
        await self.call("start_worker", worker_id, policy)
        return _RemoteProcess(self, worker_id)

    @asynccontextmanager
    async def open_remotely(self, opener: EpisodeOpener, folder: Path, record: RecordEvent) -> AsyncIterator[Episode]:
        episode_id = uuid.uuid4().hex

        async def serve(service: str, argument: Any) -> Any:
            value, error, events = await self.call("serve", episode_id, service, argument)
            for kind, fields in events:
                record(kind, **fields)
            if error:
                raise error
            return value

        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as files:
            files.add(folder, ".")
        opening = asyncio.create_task(self.call("open_episode", episode_id, opener, folder.name, archive.getvalue()))
        try:
            # Even if this task is cancelled the episode finishes opening, so that it can then be closed.
            service_names = await asyncio.shield(opening)
            yield Episode(grade=partial(serve, GRADER), services={name: partial(serve, name) for name in service_names})
        finally:
            await asyncio.gather(opening, return_exceptions=True)
            with suppress(NodeLost):
                await self.call("close_episode", episode_id)


class _RemoteProcess:
    """A worker on another node, which looks like a local `Process`.

    It also serves as its own `stdin`, which is why it has `write`, `is_closing` and `close`.
    """

    def __init__(self, node: _RemoteNode, worker_id: str) -> None:
        self.stdin = self
        self.stdout = asyncio.StreamReader(LINE_BYTES)
        self.stderr = asyncio.StreamReader()
        self._node = node
        self._worker_id = worker_id
        self._unsent = bytearray()
        self._terminating = False
        self._has_something_to_send = asyncio.Event()
        self._sender = asyncio.create_task(self._send_input())
        self._exit_code = asyncio.create_task(self._receive_until_exit())

    def write(self, content: bytes) -> None:
        self._unsent += content
        self._has_something_to_send.set()

    def is_closing(self) -> bool:
        return self._exit_code.done()

    def close(self) -> None:
        self._sender.cancel()

    def terminate(self) -> None:
        self._terminating = True
        self._has_something_to_send.set()

    async def wait(self) -> int:
        exit_code = await asyncio.shield(self._exit_code)
        if exit_code is None:
            raise NodeLost
        return exit_code

    async def _send_input(self) -> None:
        """Send what is written, in order, and at last the request to terminate."""
        with suppress(NodeLost):
            while True:
                await self._has_something_to_send.wait()
                if self._terminating:
                    break
                self._has_something_to_send.clear()
                content = bytes(self._unsent)
                self._unsent.clear()
                await self._node.call("write", self._worker_id, content)
            await self._node.call("terminate", self._worker_id)

    async def _receive_until_exit(self) -> int | None:
        """Return the worker's exit code, or None if its node is lost."""
        try:
            await asyncio.gather(self._receive("stdout", self.stdout), self._receive("stderr", self.stderr))
            if not self._terminating:
                # A node that shuts down may end its workers first. Wait to see, so that no harness is blamed for it.
                await asyncio.sleep(_NODE_SHUTDOWN_SECONDS)
            return int(await self._node.call("wait", self._worker_id))
        except NodeLost:
            return None
        finally:
            self.stdout.feed_eof()
            self.stderr.feed_eof()

    async def _receive(self, stream_name: str, reader: asyncio.StreamReader) -> None:
        with suppress(NodeLost):
            while content := await self._node.call("read", self._worker_id, stream_name):
                reader.feed_data(content)
