"""The trusted Harbor agent. Harbor's process can read a task's tests, so a harness's commands are only relayed here."""

import asyncio
from typing import Any

from harbor.agents.base import BaseAgent

from metaharness.errors import InfrastructureError
from metaharness.tasks.base import EpisodeEnded
from metaharness.tasks.terminal import tmux
from metaharness.tasks.terminal.shell import execute


class Relay(BaseAgent):
    def __init__(self, *arguments: Any, needs_tmux: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._needs_tmux = needs_tmux
        self.started: asyncio.Future[None] = asyncio.Future()
        self._stopped: asyncio.Future[None] = asyncio.Future()
        self._orders: asyncio.Queue[tuple[str, float, asyncio.Future[Any]] | None] = asyncio.Queue()

    @staticmethod
    def name() -> str:
        return "metaharness-relay"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: Any) -> None:
        if self._needs_tmux:
            await tmux.install(environment)

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        """Commands run in this task, since Harbor scopes the user and the variables to it."""
        self.started.set_result(None)
        try:
            while order := await self._orders.get():
                command, seconds, answer = order
                try:
                    answer.set_result(await execute(environment, command, seconds))
                except InfrastructureError as fault:
                    answer.set_result(fault)
        finally:
            self._stopped.set_result(None)

    async def ask(self, command: str, seconds: float) -> dict[str, Any]:
        answer: asyncio.Future[Any] = asyncio.Future()
        self._orders.put_nowait((command, seconds, answer))
        await asyncio.wait([answer, self._stopped], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise EpisodeEnded  # By Harbor's own clock.
        if isinstance(answer.result(), InfrastructureError):
            raise answer.result()
        return dict(answer.result())

    def finish(self) -> None:
        self._orders.put_nowait(None)
