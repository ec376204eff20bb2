"""What runs on each node of a Ray cluster: it starts workers and opens episodes, as the host tells it."""

import asyncio
import io
import tarfile
import tempfile
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaharness.evaluation.connection import spawn
from metaharness.reporter import SilentReporter
from metaharness.sandbox.base import Policy, Sandbox
from metaharness.storage import cache_folder
from metaharness.tasks.base import Episode, EpisodeOpener

Events = list[tuple[str, dict[str, Any]]]


class Outpost:
    def __init__(self) -> None:
        self._workers: dict[str, asyncio.subprocess.Process] = {}
        self._episodes: dict[str, tuple[AsyncExitStack, Episode, Events]] = {}

    async def do(self, method: str, *arguments: Any) -> tuple[Any, Exception | None]:
        """An error is returned, so that the host gets it as itself, and not in Ray's wrapping."""
        try:
            return await getattr(self, method)(*arguments), None
        except Exception as error:
            return None, error

    async def confine(self, kind: type[Sandbox]) -> None:
        self._sandbox = kind()  # Afresh, since this kernel may be another.
        await self._sandbox.prepare(SilentReporter())

    async def spawn(self, name: str, policy: Policy) -> None:
        self._workers[name] = await spawn(self._sandbox, replace(policy, hidden=[*policy.hidden, cache_folder()]))

    async def write(self, name: str, content: bytes) -> None:
        if (worker := self._workers.get(name)) and worker.stdin and not worker.stdin.is_closing():
            worker.stdin.write(content)

    async def read(self, name: str, stream: str) -> bytes:
        return bytes(await getattr(self._workers[name], stream).read(1 << 20))

    async def terminate(self, name: str) -> None:
        with suppress(ProcessLookupError, KeyError):
            self._workers[name].terminate()

    async def wait(self, name: str) -> int:
        return await self._workers.pop(name).wait()

    async def begin(self, name: str, opener: EpisodeOpener, folder: str, archive: bytes) -> list[str]:
        """Returns the names of the episode's services."""
        events: Events = []
        async with AsyncExitStack() as stack:
            place = Path(stack.enter_context(tempfile.TemporaryDirectory()), folder)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(place, filter="data")
            episode = await stack.enter_async_context(
                opener(place, lambda kind, **fields: events.append((kind, fields)))
            )
            self._episodes[name] = stack.pop_all(), episode, events
        return list(episode.services)

    async def serve(self, name: str, service: str | None, argument: Any) -> tuple[Any, Exception | None, Events]:
        """With no service, it grades."""
        _, episode, events = self._episodes[name]
        try:
            value, error = await (episode.services[service] if service else episode.grade)(argument), None
        except Exception as fault:
            value, error = None, fault
        recorded, events[:] = events[:], []
        return value, error, recorded

    async def end(self, name: str) -> None:
        if name in self._episodes:
            await self._episodes.pop(name)[0].aclose()
