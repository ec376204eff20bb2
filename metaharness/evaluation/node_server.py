"""The Ray actor on each node of a cluster. It starts workers and opens episodes there, when the host asks."""

import asyncio
import io
import tarfile
import tempfile
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from metaharness.evaluation.connection import spawn_worker
from metaharness.reporter import SilentReporter
from metaharness.sandbox.base import Policy, Sandbox
from metaharness.storage import cache_folder
from metaharness.tasks.base import Episode, EpisodeOpener

TraceEvents = list[tuple[str, dict[str, Any]]]  # The kind and the fields of each.
GRADER = "(grader)"  # Stands for an episode's grader, in the place of the name of a service.


@dataclass(frozen=True)
class _OpenEpisode:
    episode: Episode
    resources: AsyncExitStack
    unsent_events: TraceEvents


class NodeServer:
    """The host names each worker and each episode with an id of its choice."""

    def __init__(self) -> None:
        self._workers: dict[str, asyncio.subprocess.Process] = {}
        self._episodes: dict[str, _OpenEpisode] = {}

    async def call(self, method: str, *arguments: Any) -> tuple[Any, Exception | None]:
        """Call another method, and return its value and its error. Ray would wrap an error that is raised."""
        try:
            return await getattr(self, method)(*arguments), None
        except Exception as error:
            return None, error

    async def prepare_sandbox(self, sandbox_type: type[Sandbox]) -> None:
        self._sandbox = sandbox_type()  # It is made anew, since this machine's kernel may differ from the host's.
        await self._sandbox.prepare(SilentReporter())

    async def start_worker(self, worker_id: str, policy: Policy) -> None:
        policy = replace(policy, hidden=[*policy.hidden, cache_folder()])
        self._workers[worker_id] = await spawn_worker(self._sandbox, policy)

    async def write(self, worker_id: str, content: bytes) -> None:
        worker = self._workers.get(worker_id)
        if worker and worker.stdin and not worker.stdin.is_closing():
            worker.stdin.write(content)

    async def read(self, worker_id: str, stream_name: str) -> bytes:
        stream = getattr(self._workers[worker_id], stream_name)
        return bytes(await stream.read(1 << 20))

    async def terminate(self, worker_id: str) -> None:
        with suppress(ProcessLookupError, KeyError):
            self._workers[worker_id].terminate()

    async def wait(self, worker_id: str) -> int:
        return await self._workers.pop(worker_id).wait()

    async def open_episode(self, episode_id: str, opener: EpisodeOpener, folder_name: str, archive: bytes) -> list[str]:
        """Unpack an example's folder, and open its episode. Return the names of the episode's services."""
        events: TraceEvents = []

        def record(kind: str, **fields: Any) -> None:
            events.append((kind, fields))

        async with AsyncExitStack() as resources:
            folder = Path(resources.enter_context(tempfile.TemporaryDirectory()), folder_name)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(folder, filter="data")
            episode = await resources.enter_async_context(opener(folder, record))
            self._episodes[episode_id] = _OpenEpisode(episode, resources.pop_all(), events)
        return list(episode.services)

    async def serve(self, episode_id: str, service: str, argument: Any) -> tuple[Any, Exception | None, TraceEvents]:
        """Call one of an episode's services, or its grader if `service` is `GRADER`.

        Return the value, the error, and the events that have been recorded since the last call.
        """
        opened = self._episodes[episode_id]
        value = None
        error = None
        try:
            function = opened.episode.grade if service == GRADER else opened.episode.services[service]
            value = await function(argument)
        except Exception as raised:
            error = raised
        events = opened.unsent_events.copy()
        opened.unsent_events.clear()
        return value, error, events

    async def close_episode(self, episode_id: str) -> None:
        opened = self._episodes.pop(episode_id, None)
        if opened:
            await opened.resources.aclose()
