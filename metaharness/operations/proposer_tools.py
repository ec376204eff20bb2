"""Answers a proposer's tool in a folder that `ask` has prepared, where no search is running that could."""

from collections.abc import Mapping
from contextlib import chdir, nullcontext
from dataclasses import replace
from typing import Any

from metaharness.config.environment import read_dotenv
from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.config.loading import run_config
from metaharness.config.overrides import Overrides
from metaharness.operations import header
from metaharness.operations.searching import plan_of
from metaharness.reporter import SilentReporter
from metaharness.runs.asked_folders import Origin
from metaharness.runs.history import History
from metaharness.runs.run import locked
from metaharness.search.hard import with_hard_set
from metaharness.search.tools import ProposerTools


async def answer(request: Mapping[str, Any], origin: Origin) -> dict[str, Any]:
    with chdir(origin.project):
        read_dotenv()
        experiment = Experiment.build(run_config(Overrides.from_values({"run": origin.run})))
        header.check_binding(origin.run, experiment.binding())
        settings = experiment.settings
        if request["tool"] == "check":
            experiment.check_may_run(["file"], SilentReporter())

        has_other_paid_models = bool(experiment.task.models or experiment.embedder.vendor != "" or settings.app.models)
        may_spend = (request["tool"] == "probe" and settings.budget.probe_calls > 0) or has_other_paid_models
        needs_models = may_spend or request["tool"] == "tokens"
        with locked(origin.run, wait=True) if may_spend else nullcontext():  # Only so does one cap hold for all.
            async with open_evaluator(
                experiment, origin.run, "search", SilentReporter(), replay_only=not needs_models
            ) as evaluator:
                evaluator = with_hard_set(evaluator, experiment.data.prepared, origin.run)
                plan = replace(plan_of(settings), view=settings.view, probe_calls=settings.budget.probe_calls)
                return await ProposerTools(History(origin.run), evaluator, plan).answer(request)
