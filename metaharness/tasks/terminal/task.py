"""The terminal task: each example is a Harbor task, and each attempt at it is a trial in a new container."""

import asyncio
import logging
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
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

_TASK_FOLDER = Path(__file__).parent
INSTRUCTION = (
    "Complete the task in a Linux shell. Nobody will answer questions. Hidden tests then check the machine's state."
)

# Every candidate needs source code, so one of Harbor's own agents gets this. It is never run.
_PLACEHOLDER_HARNESS = """class Harness:
    def solve(self, input, ctx):
        raise NotImplementedError('Harbor runs it')
"""


class Settings(Strict):
    """The settings under `task`. Their defaults are in `conf/task/terminal.yaml`."""

    concurrency: PositiveInt  # Trials at once.
    environment: str  # Where Harbor starts containers, such as "docker".
    environment_options: dict[str, Any]
    clock: Literal["commands", "leaderboard"]  # What a task's time limit counts: only the commands, or everything.
    time_factor: PositiveFloat  # Multiplies each task's time limit.
    agent_options: dict[str, Any]  # For Harbor's own agents.
    gateway_address: str | None  # Where an agent that is installed in the container reaches this machine.

    @property
    def uses_docker(self) -> bool:
        return self.environment == "docker"


class Terminal(Task):
    """A harness gets an instruction and a shell. Its score comes from hidden tests of the container's final state."""

    rehearsal_calls = 3
    typical_trial = (40, Usage(30_000, 800, cache_read_tokens=27_000, cache_write_tokens=3000))

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings(**settings)
        self.concurrency = self._settings.concurrency

    @property
    def skill(self) -> str:
        return (_TASK_FOLDER / "skill.md").read_text("utf-8")

    @property
    def identity(self) -> dict[str, Any]:
        return self._settings.model_dump(include={"clock", "time_factor"})

    def prepare(self, dataset: Dataset) -> Dataset:
        return replace(dataset, instruction=INSTRUCTION)

    def seed(self, name: str) -> str:
        """Return the source of a shipped harness or, for `harbor:AGENT`, a placeholder that names the agent."""
        if not name.startswith(HARBOR_PREFIX):
            return shipped(_TASK_FOLDER, name, f"{HARBOR_PREFIX}AGENT")
        need_harbor()
        from harbor.models.agent.name import AgentName

        agents = AgentName.values()
        if name.removeprefix(HARBOR_PREFIX) not in agents:
            raise UserError(f"Harbor has no such agent as {name}: choose from {', '.join(sorted(agents))}.")
        return f'"""{name}, with {self._settings.agent_options}."""\n\n\n{_PLACEHOLDER_HARNESS}'

    @asynccontextmanager
    async def open(self, resources: Resources) -> AsyncIterator[None]:
        async with self.open_trials() as trials:
            self._trials = trials
            await self.pull_images(_task_folders(resources.datasets), resources.reporter)
            yield

    @asynccontextmanager
    async def open_trials(self) -> AsyncIterator["Trials"]:
        """Yield the object that starts trials on this machine. On exit, whatever they left behind is removed."""
        need_harbor()
        from metaharness.tasks.terminal.trial import Trials

        environment = await asyncio.to_thread(self.checked_environment)
        logging.getLogger("harbor").setLevel(logging.ERROR)
        with leftovers.trials_folder(docker=self._settings.uses_docker) as folder:
            yield Trials(
                folder=folder,
                environment=environment,
                leaderboard_clock=self._settings.clock == "leaderboard",
                time_factor=self._settings.time_factor,
            )

    def checked_environment(self) -> Any:
        """Return Harbor's `EnvironmentConfig` for `task.environment`, or raise UserError if that cannot run here."""
        from harbor.environments.factory import EnvironmentFactory
        from harbor.models.environment_type import EnvironmentType
        from harbor.models.trial.config import EnvironmentConfig

        kind = self._settings.environment
        options = self._settings.environment_options
        known_kinds = [environment_type.value for environment_type in EnvironmentType]
        if kind not in known_kinds:
            raise UserError(f"There is no task.environment={kind}: choose from {', '.join(known_kinds)}.")
        try:
            EnvironmentFactory.run_preflight(EnvironmentType(kind), kwargs=options)
        except (SystemExit, ImportError) as error:
            cause = " ".join(str(error).split())
            raise UserError(f"Terminal tasks cannot run on task.environment={kind}: {cause}") from error

        compose_files = []
        if self._settings.uses_docker:
            _require_docker_compose()
            compose_files.append(_TASK_FOLDER / "quick-stop.yaml")
        return EnvironmentConfig(type=kind, kwargs=options, extra_docker_compose=compose_files)

    async def pull_images(self, tasks: list[Path], reporter: Reporter) -> None:
        """Pull the Docker images that `tasks` name. Harbor's other environments pull for themselves."""
        from metaharness.tasks.terminal import images

        if self._settings.uses_docker:
            await images.pull_missing(tasks, reporter)

    async def verifier_fault(self, dataset: Dataset, item: Item) -> str:
        """Return what is wrong with this example's verifier, or an empty string."""
        return await self._trials.verifier_fault(dataset.folders[item.id])

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        """Start a trial of one task, for a harness or for one of Harbor's agents."""
        task = dataset.folders[item.id]
        agent = attempt.harbor_agent.removeprefix(HARBOR_PREFIX)
        if agent:
            async with self._harbor_agent_episode(agent, task, attempt) as episode:
                yield episode
            return

        trajectory = Trajectory(item.input, attempt.gateway.provider.settings.name)
        attempt.listeners.append(trajectory.add_event)
        async with self._harness_episode(task, attempt) as episode:
            yield episode
        if attempt.attachment:
            path = attempt.attachment.with_name(f"{attempt.attachment.name}.atif.json")
            write_atomically(path, trajectory.to_bytes())

    def _harness_episode(self, task: Path, attempt: Attempt) -> AbstractAsyncContextManager[Episode]:
        """Return an episode whose container starts on the machine that runs the harness."""
        needs_tmux = tmux.is_used_by(attempt.source)
        if attempt.open_remotely:
            opener = partial(_open_episode_on_node, self._settings, needs_tmux=needs_tmux)
            return attempt.open_remotely(opener, task, attempt.record)
        return self._trials.episode(task, attempt.record, needs_tmux=needs_tmux)

    def _harbor_agent_episode(self, agent: str, task: Path, attempt: Attempt) -> AbstractAsyncContextManager[Episode]:
        """Return an episode in which one of Harbor's own agents takes the place of the harness."""
        from metaharness.tasks.terminal import harbor_agents

        options = self._settings.agent_options
        if attempt.max_calls and agent == "terminus-2":
            options = options | {"max_turns": attempt.max_calls}
        return harbor_agents.episode(
            self._trials,
            task,
            agent=agent,
            options=options,
            gateway=attempt.gateway,
            address=self._gateway_address_for(agent),
            record=attempt.record,
        )

    def _gateway_address_for(self, agent: str) -> str:
        """Return the address on which the gateway must listen for one of Harbor's agents, or raise UserError.

        Most agents are installed in the container, and call the model from there.
        """
        from harbor.agents.factory import AgentFactory
        from harbor.agents.installed.base import BaseInstalledAgent
        from harbor.models.agent.name import AgentName

        runs_in_container = issubclass(AgentFactory.get_agent_class(AgentName(agent)), BaseInstalledAgent)
        if not runs_in_container:
            return "127.0.0.1"
        address = self._settings.gateway_address
        if not address and self._settings.uses_docker:
            address = leftovers.bridge_address()
        if not address:
            raise UserError(
                f"{agent} calls from the container: set task.gateway_address to where that reaches this machine."
            )
        return address


def _require_docker_compose() -> None:
    completed = subprocess.run(["docker", "compose", "version"], capture_output=True)
    if completed.returncode != 0:
        raise UserError("Terminal tasks need `docker compose`: install Docker's Compose plugin.")


def _task_folders(datasets: Sequence[Dataset]) -> list[Path]:
    """Return the folder of every example in every split."""
    folders: list[Path] = []
    for dataset in datasets:
        for items in dataset.splits.values():
            folders.extend(dataset.folders[item.id] for item in items)
    return folders


@asynccontextmanager
async def _open_episode_on_node(
    settings: Settings, task: Path, record: RecordEvent, *, needs_tmux: bool
) -> AsyncIterator[Episode]:
    """Start a trial on a node of a cluster, where the task has not been opened and its image may be missing."""
    terminal = Terminal(**dict(settings))
    async with terminal.open_trials() as trials:
        await terminal.pull_images([task], SilentReporter())
        async with trials.episode(task, record, needs_tmux=needs_tmux) as episode:
            yield episode
