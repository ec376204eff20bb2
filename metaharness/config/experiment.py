"""The parts of a run that stay fixed while its harnesses change. They are built here, but not yet opened."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from metaharness.apps.application import Application
from metaharness.config import kinds
from metaharness.config.application import load_application
from metaharness.config.data import RunData, load_data
from metaharness.config.harnesses import load_harness
from metaharness.config.loading import Config
from metaharness.config.objects import build_embedder, build_model, build_sandbox, build_task
from metaharness.config.settings import Settings
from metaharness.errors import UserError
from metaharness.grading import metrics
from metaharness.grading.metrics import Metric
from metaharness.models.base import Provider
from metaharness.models.embedders import Embedder
from metaharness.models.local import Local
from metaharness.reporter import Reporter
from metaharness.runs.records import Proposal
from metaharness.sandbox.base import Sandbox
from metaharness.storage import check_cache_folder
from metaharness.tasks.base import HARBOR_PREFIX, Task


@dataclass(frozen=True)
class Experiment:
    config: Config
    task: Task
    data: RunData
    model: Provider  # The frozen model.
    embedder: Embedder
    sandbox: Sandbox
    application: Application | None = None  # If there is one, the candidates are changes to it.

    @classmethod
    def build(cls, config: Config, data: RunData | None = None) -> Self:
        """Build everything that the settings describe. `data` takes the place of theirs, as in an export."""
        settings = config.settings
        check_cache_folder()
        task = build_task(settings)
        model = build_model(settings)
        if data is None:
            data = load_data(settings, task)
        application = load_application(config, task, data)
        return cls(config, task, data, model, build_embedder(settings), build_sandbox(settings), application)

    def harness(self, name: str) -> Proposal:
        """Return the harness that a setting such as `seeds` or `test.also` names."""
        return load_harness(name, self.task, self.application)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def metric(self) -> Metric | None:
        """What the setting names, or else the task's own. None stands for the mean."""
        return metrics.built_in(self.settings.task.metric) or self.task.metric

    def binding(self) -> dict[str, Any]:
        """Return what has to stay the same for the scores of a run to be comparable with each other."""
        settings = self.settings
        sampling = {"max_tokens": self.model.settings.max_tokens, "temperature": self.model.settings.temperature}
        metric = {"metric": self.metric.name} if self.metric else {}
        application = {"app": self.application.identity} if self.application else {}
        return {
            **application,
            "data": {dataset.name: dataset.fingerprint() for dataset in self.data.sampled},
            "model": self.model.identity | sampling,
            "task": {
                "protocol": settings.task.protocol,
                "trials": settings.task.trials,
                **self.task.identity,
                **metric,
            },
            "embedder": self.embedder.identity,
            **settings.model_dump(include={"seed", "view", "optimiser", "hard"}),
        }

    def values_to_store(self) -> dict[str, Any]:
        """Return the settings as a run or an export keeps them."""
        values = dict(self.config.values)
        if isinstance(self.model, Local):  # `precision: auto` could mean something else on the next machine.
            values["model"] = values["model"] | {"precision": self.model.precision}
        return dict(kinds.to_stored(values))

    def check_may_run(self, origins: Iterable[str], reporter: Reporter) -> None:
        """Raise `UserError` if code of these origins would run with no sandbox, and the user has not asked for that.

        What metaharness ships, and what `tune` makes of that, may run with only a warning.
        """
        if self.sandbox.confines:
            return
        is_all_shipped = all(origin in ("shipped", "tune") or origin.startswith(HARBOR_PREFIX) for origin in origins)
        if not is_all_shipped and self.config.overrides.get("sandbox") != "none":
            raise UserError(
                "No sandbox works on this machine, and this would run code that metaharness did not ship: "
                "use Linux 5.13 or later with libseccomp, or sandbox=docker, or accept the risk with sandbox=none."
            )
        reporter.note("Warning: no sandbox is in force. Harnesses and proposers run with all of your rights.")
