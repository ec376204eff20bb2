"""An exported harness as an agent for plain `harbor run`. It is confined there as it was in the search."""

import math
import secrets
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent

from metaharness.config.bench import check_confinement, open_bench
from metaharness.config.setup import Setup
from metaharness.data.dataset import Item
from metaharness.evaluation.session import learned
from metaharness.export.folder import read
from metaharness.export.stored import setup_of
from metaharness.export.ungraded import Ungraded
from metaharness.reporter import SilentReporter
from metaharness.tasks.base import Attempt, Service
from metaharness.tasks.terminal import tmux
from metaharness.tasks.terminal.atif import Trajectory
from metaharness.tasks.terminal.shell import Shell, execute


class _Given(Ungraded):
    """The one container that Harbor has opened. Harbor keeps the clock, and grades."""

    def __init__(self, environment: Any, trajectory: Trajectory) -> None:
        self._environment, self._trajectory = environment, trajectory

    def in_episode(self, attempt: Attempt) -> Mapping[str, Service]:
        attempt.listeners.append(self._trajectory.hear)
        return {"shell": Shell(partial(execute, self._environment), math.inf, attempt.record)}


class ExportedAgent(BaseAgent):
    folder: Path

    def __init__(self, *arguments: Any, sandbox: str = "auto", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._sandbox = sandbox

    @staticmethod
    def name() -> str:
        return "metaharness"

    def version(self) -> str:
        return str(read(self.folder)["candidate"]["name"])

    async def setup(self, environment: Any) -> None:
        if tmux.is_used_by((self.folder / "harness.py").read_text("utf-8")):
            await tmux.install(environment)

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        setup, source = self._set_up(), (self.folder / "harness.py").read_text("utf-8")
        trajectory = Trajectory(instruction, setup.model.settings.name)
        setup.task = _Given(environment, trajectory)
        check_confinement(setup, [read(self.folder)["candidate"]["origin"]], SilentReporter())
        item = Item(secrets.token_hex(8), instruction, "")  # A new id, so that no attempt replays another.
        with tempfile.TemporaryDirectory() as scratch:
            async with (
                open_bench(setup, Path(scratch), "harbor", SilentReporter()) as bench,
                learned(bench, source, setup.datasets[0], [], None) as session,
            ):
                try:
                    failure = (await session.solve("harbor", item, 1)).failure
                finally:
                    meter = bench.gateway.meter
                    context.n_input_tokens = trajectory.total("prompt_tokens")
                    context.n_output_tokens = trajectory.total("completion_tokens")
                    context.cost_usd = meter.spent.usd if meter.priced else None
                    (self.logs_dir / "trajectory.json").unlink(missing_ok=True)  # The container could leave a link.
                    (self.logs_dir / "trajectory.json").write_bytes(trajectory.to_bytes())
        if failure:
            raise failure

    def _set_up(self) -> Setup:
        """Harbor's `--model` is anthropic/NAME or openai/NAME."""
        vendor, _, name = (self.model_name or "").partition("/")
        same = not name or name == read(self.folder)["settings"]["model"]["name"]
        settings = [] if same else [f"model={vendor}", f"model.name={name}"]
        return setup_of(self.folder, [*settings, f"sandbox={self._sandbox}"])
