"""The agent that Harbor runs on behalf of a harness.

Harbor's process can read a task's tests, so a harness must not run in it. The harness stays in the sandbox, and this
trusted agent only relays its commands to the task's container.
"""

import asyncio
from dataclasses import dataclass
from typing import Any

from harbor.agents.base import BaseAgent

from metaharness.errors import InfrastructureError
from metaharness.tasks.base import EpisodeEnded
from metaharness.tasks.terminal import tmux
from metaharness.tasks.terminal.shell import execute


@dataclass(frozen=True)
class _Request:
    """A command that waits to be run, and the future that gets its result or why it could not be run."""

    command: str
    seconds: float
    outcome: asyncio.Future[dict[str, Any] | InfrastructureError]


class Relay(BaseAgent):
    """Harbor calls `setup` and `run`. The episode waits for `started`, then calls `run_command` and `finish`."""

    def __init__(self, *arguments: Any, needs_tmux: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._needs_tmux = needs_tmux
        self.started: asyncio.Future[None] = asyncio.Future()
        self._stopped: asyncio.Future[None] = asyncio.Future()
        self._requests: asyncio.Queue[_Request | None] = asyncio.Queue()  # None says that the harness is done.

    @staticmethod
    def name() -> str:
        return "metaharness-relay"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: Any) -> None:
        if self._needs_tmux:
            await tmux.install(environment)

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        """Run the queued commands until `finish` is called, or Harbor's time limit cancels this.

        They must run here, not in their caller, since Harbor scopes the user and the variables to this asyncio task.
        """
        self.started.set_result(None)
        try:
            while request := await self._requests.get():
                try:
                    result = await execute(environment, request.command, request.seconds)
                    request.outcome.set_result(result)
                except InfrastructureError as error:
                    request.outcome.set_result(error)
        finally:
            self._stopped.set_result(None)

    async def run_command(self, command: str, seconds: float) -> dict[str, Any]:
        """Run a command in the container and return its result. Raise EpisodeEnded if Harbor stops the agent first."""
        request = _Request(command, seconds, outcome=asyncio.Future())
        self._requests.put_nowait(request)
        futures: list[asyncio.Future[Any]] = [request.outcome, self._stopped]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if not request.outcome.done():
            raise EpisodeEnded  # Harbor's own clock ran out.
        outcome = request.outcome.result()
        if isinstance(outcome, InfrastructureError):
            raise outcome
        return dict(outcome)

    def finish(self) -> None:
        """Let `run` return, so that Harbor goes on to the task's verifier."""
        self._requests.put_nowait(None)
