"""Makes an exported harness an agent for plain `harbor run`. It is confined there as it was in the search."""

import math
import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent

from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.config.overrides import Overrides
from metaharness.data.dataset import Item
from metaharness.evaluation.session import open_session
from metaharness.export.folder import read_manifest
from metaharness.export.stored import export_config, export_experiment
from metaharness.export.ungraded import UngradedTask
from metaharness.models.meter import Meter
from metaharness.reporter import SilentReporter
from metaharness.runs.harness_files import HarnessFiles
from metaharness.tasks.base import Attempt, Service
from metaharness.tasks.terminal import tmux
from metaharness.tasks.terminal.atif import Trajectory
from metaharness.tasks.terminal.shell import Shell, execute


class ExportedAgent(BaseAgent):
    """Each export has a subclass that sets `folder`. So this class must keep its name and its module."""

    folder: Path

    def __init__(self, *arguments: Any, sandbox: str = "auto", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._sandbox = sandbox

    @staticmethod
    def name() -> str:
        return "metaharness"

    def version(self) -> str:
        return str(read_manifest(self.folder)["candidate"]["name"])

    async def setup(self, environment: Any) -> None:
        if tmux.is_used_by(HarnessFiles.read_from(self.folder).source):
            await tmux.install(environment)

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        experiment = self._build_experiment()
        trajectory = Trajectory(instruction, experiment.model.settings.name)
        experiment = replace(experiment, task=_HarborsContainer(environment, trajectory))
        experiment.check_may_run([read_manifest(self.folder)["candidate"]["origin"]], SilentReporter())
        files = HarnessFiles.read_from(self.folder)
        item = Item(secrets.token_hex(8), instruction, "")  # The id is new, so that no attempt replays another.
        with tempfile.TemporaryDirectory() as scratch:
            async with (
                open_evaluator(experiment, Path(scratch), "harbor", SilentReporter()) as evaluator,
                open_session(evaluator, files, evaluator.datasets[0], train=[]) as session,
            ):
                try:
                    trial = await session.solve("harbor", item)
                finally:
                    self._report_to_harbor(context, trajectory, evaluator.gateway.meter)
        if trial.failure:
            raise trial.failure

    def _build_experiment(self) -> Experiment:
        values = {}
        vendor, _, model_name = (self.model_name or "").partition("/")  # Harbor's `--model` is VENDOR/NAME.
        if model_name and model_name != read_manifest(self.folder)["settings"]["model"]["name"]:
            values = {"model": vendor, "model.name": model_name}
        overrides = Overrides.from_values({**values, "sandbox": self._sandbox})
        return export_experiment(self.folder, export_config(self.folder, overrides))

    def _report_to_harbor(self, context: Any, trajectory: Trajectory, meter: Meter) -> None:
        context.n_input_tokens = trajectory.total("prompt_tokens")
        context.n_output_tokens = trajectory.total("completion_tokens")
        context.cost_usd = meter.spent.usd if meter.priced else None
        file = self.logs_dir / "trajectory.json"
        file.unlink(missing_ok=True)  # The container can write to this folder, and could have left a link there.
        file.write_bytes(trajectory.to_bytes())


class _HarborsContainer(UngradedTask):
    """Offers the shell of the one container that Harbor has opened. Harbor keeps the time, and grades."""

    def __init__(self, environment: Any, trajectory: Trajectory) -> None:
        self._environment = environment
        self._trajectory = trajectory

    def episode_services(self, attempt: Attempt) -> Mapping[str, Service]:
        attempt.listeners.append(self._trajectory.add_event)
        return {"shell": Shell(partial(execute, self._environment), math.inf, attempt.record)}
