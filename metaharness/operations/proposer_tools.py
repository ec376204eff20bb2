"""Answers a proposer's tool in a folder that `ask` has prepared, where no search is running that could."""

import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack, chdir
from dataclasses import replace
from functools import partial
from typing import Any

from metaharness.config.environment import read_dotenv
from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.config.loading import run_config
from metaharness.config.overrides import Overrides
from metaharness.operations import header
from metaharness.operations.searching import plan_of
from metaharness.reporter import SilentReporter
from metaharness.runs.asked_folders import AskedFrom
from metaharness.runs.history import History
from metaharness.runs.queue import in_queue
from metaharness.runs.run import locked
from metaharness.search.hard import with_hard_set
from metaharness.search.tools import ProposerTools


async def answer(request: Mapping[str, Any], origin: AskedFrom) -> dict[str, Any]:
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
        async with AsyncExitStack() as stack:
            if may_spend:  # One process spends at a time, so that a cap holds over all of them.
                await stack.enter_async_context(in_queue(origin.run, partial(print, file=sys.stderr)))
                stack.enter_context(locked(origin.run))
            evaluator = await stack.enter_async_context(
                open_evaluator(experiment, origin.run, "search", SilentReporter(), replay_only=not needs_models)
            )
            evaluator = with_hard_set(evaluator, experiment.data.prepared, origin.run)
            plan = replace(plan_of(settings), view=settings.view, probe_calls=settings.budget.probe_calls)
            return await ProposerTools(History(origin.run), evaluator, plan).answer(request)
