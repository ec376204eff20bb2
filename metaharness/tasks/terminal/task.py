"""The terminal task."""

import asyncio
import logging
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveFloat, PositiveInt

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import UserError
from metaharness.models.base import Strict, Usage
from metaharness.reporter import Reporter, SilentReporter
from metaharness.storage import write_atomically
from metaharness.tasks.base import HARBOR_PREFIX, Attempt, Episode, RecordEvent, Resources, Task
from metaharness.tasks.shipped import shipped
from metaharness.tasks.terminal import leftovers, need_harbor, tmux
from metaharness.tasks.terminal.atif import Trajectory

if TYPE_CHECKING:
    from metaharness.tasks.terminal.trial import Trials

_HERE = Path(__file__).parent
INSTRUCTION = (
    "Complete the task in a Linux shell. Nobody will answer questions. Hidden tests then check the machine's state."
)


class Settings(Strict):
    concurrency: PositiveInt
    environment: str
    environment_options: dict[str, Any]
    clock: Literal["commands", "leaderboard"]
    time_factor: PositiveFloat
    agent_options: dict[str, Any]
    gateway_address: str | None


class Terminal(Task):
    rehearsal_calls = 3
    typical_trial = (40, Usage(30_000, 800, cache_read_tokens=27_000, cache_write_tokens=3000))

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings(**settings)
        self.concurrency = self._settings.concurrency

    @property
    def skill(self) -> str:
        return (_HERE / "skill.md").read_text("utf-8")

    @property
    def identity(self) -> dict[str, Any]:
        return self._settings.model_dump(include={"clock", "time_factor"})

    def prepare(self, dataset: Dataset) -> Dataset:
        return replace(dataset, instruction=INSTRUCTION)

    def seed(self, name: str) -> str:
        if not name.startswith(HARBOR_PREFIX):
            return shipped(_HERE, name, f"{HARBOR_PREFIX}AGENT")
        need_harbor()
        from harbor.models.agent.name import AgentName

        if name.removeprefix(HARBOR_PREFIX) not in AgentName.values():
            raise UserError(f"Harbor has no such agent as {name}: choose from {', '.join(sorted(AgentName.values()))}.")
        stand_in = (
            "class Harness:\n    def solve(self, input, ctx):\n        raise NotImplementedError('Harbor runs it')\n"
        )
        return f'"""{name}, with {self._settings.agent_options}."""\n\n\n{stand_in}'

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        async with self.trials() as self._trials:
            await self.pull_images(_folders_of(resources.datasets), resources.reporter)
            yield

    async def pull_images(self, tasks: list[Path], reporter: Reporter) -> None:
        from metaharness.tasks.terminal import images

        if self._settings.environment == "docker":  # Harbor's other environments pull for themselves.
            await images.pull_missing(tasks, reporter)

    async def verifier_fault(self, dataset: Dataset, item: Item) -> str:
        return await self._trials.verifier_fault(dataset.folders[item.id])

    @asynccontextmanager
    async def trials(self) -> AsyncIterator["Trials"]:
        need_harbor()
        from metaharness.tasks.terminal.trial import Trials

        settings, environment = self._settings, await asyncio.to_thread(self.checked_environment)
        logging.getLogger("harbor").setLevel(logging.ERROR)
        with leftovers.trials_folder(docker=settings.environment == "docker") as folder:
            yield Trials(folder, environment, settings.clock == "leaderboard", settings.time_factor)

    def checked_environment(self) -> Any:
        from harbor.environments.factory import EnvironmentFactory
        from harbor.models.environment_type import EnvironmentType
        from harbor.models.trial.config import EnvironmentConfig

        kind, options = self._settings.environment, self._settings.environment_options
        if kind not in (kinds := [each.value for each in EnvironmentType]):
            raise UserError(f"There is no task.environment={kind}: choose from {', '.join(kinds)}.")
        try:
            EnvironmentFactory.run_preflight(EnvironmentType(kind), kwargs=options)
        except (SystemExit, ImportError) as error:
            cause = " ".join(str(error).split())
            raise UserError(f"Terminal tasks cannot run on task.environment={kind}: {cause}") from error
        if kind == "docker" and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode:
            raise UserError("Terminal tasks need `docker compose`: install Docker's Compose plugin.")
        return EnvironmentConfig(
            type=kind, kwargs=options, extra_docker_compose=[_HERE / "quick-stop.yaml"] * (kind == "docker")
        )

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        task = dataset.folders[item.id]
        if agent := attempt.harbor_agent.removeprefix(HARBOR_PREFIX):
            from metaharness.tasks.terminal import harbor_agents

            options, address = self._settings.agent_options, self._address_for(agent)
            if attempt.max_calls and agent == "terminus-2":
                options = options | {"max_turns": attempt.max_calls}
            async with harbor_agents.episode(
                self._trials, task, agent, options, attempt.gateway, address, attempt.record
            ) as one:
                yield one
            return
        trajectory = Trajectory(item.input, attempt.gateway.provider.settings.name)
        attempt.listeners.append(trajectory.hear)
        needs_tmux = tmux.is_used_by(attempt.source)
        if attempt.open_remotely:
            opening = attempt.open_remotely(partial(_on_a_node, self._settings, needs_tmux), task, attempt.record)
        else:
            opening = self._trials.episode(task, attempt.record, needs_tmux=needs_tmux)
        async with opening as one:
            yield one
        if attempt.attachment:
            write_atomically(
                attempt.attachment.with_name(f"{attempt.attachment.name}.atif.json"), trajectory.to_bytes()
            )

    def _address_for(self, agent: str) -> str:
        """Where the gateway must listen. Most agents are installed in the container, and call from there."""
        from harbor.agents.factory import AgentFactory
        from harbor.agents.installed.base import BaseInstalledAgent
        from harbor.models.agent.name import AgentName

        if not issubclass(AgentFactory.get_agent_class(AgentName(agent)), BaseInstalledAgent):
            return "127.0.0.1"
        docker = self._settings.environment == "docker"
        if not (address := self._settings.gateway_address or (docker and leftovers.bridge_address())):
            raise UserError(
                f"{agent} calls from the container: set task.gateway_address to where that reaches this machine."
            )
        return address


def _folders_of(datasets: Sequence[Dataset]) -> list[Path]:
    return [dataset.folders[item.id] for dataset in datasets for items in dataset.splits.values() for item in items]


@asynccontextmanager
async def _on_a_node(settings: Settings, needs_tmux: bool, task: Path, record: RecordEvent) -> AsyncIterator[Episode]:
    terminal = Terminal(**dict(settings))
    async with terminal.trials() as trials:
        await terminal.pull_images([task], SilentReporter())
        async with trials.episode(task, record, needs_tmux=needs_tmux) as episode:
            yield episode
