"""Evaluate, test, and build a corpus."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaharness.api import header
from metaharness.api.header import take_run
from metaharness.config.bench import check_confinement, open_bench
from metaharness.config.compose import compose
from metaharness.config.overrides import parts
from metaharness.config.setup import Setup
from metaharness.errors import MissingKey, UserError
from metaharness.evaluation import evaluate as evaluation
from metaharness.evaluation.session import Bench
from metaharness.evaluation.workload import foresee
from metaharness.loop import caps, selection
from metaharness.loop.budget import Budget
from metaharness.loop.estimate import Estimate, Estimator, combined, costs_money
from metaharness.loop.forecast import describe_basis, forecast_selection, forecast_test
from metaharness.loop.hard import with_hard_set
from metaharness.loop.heldout import HeldOut, Plan, held_out_test
from metaharness.models.base import Provider
from metaharness.reporter import Reporter
from metaharness.runs import folder
from metaharness.runs.records import Candidate
from metaharness.runs.run import Run, locked
from metaharness.storage import json_line, write_atomically
from metaharness.tasks.math.task import Math, describe


async def evaluate(harness: str, overrides: Sequence[str], reporter: Reporter) -> tuple[Candidate, Path]:
    """Score one harness on the search split, with the settings of `run=` if given. The folder holds its traces."""
    named, overrides = take_run(overrides)
    setup = header.reopen(folder.find_run(named), overrides) if named else Setup(compose(overrides))
    proposal = setup.harness(harness)
    check_confinement(setup, [proposal.origin], reporter)
    evals = folder.RUNS / "evals"
    evals.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(prefix=f"{proposal.name}-", dir=evals))
    with folder.removed_if_unused(path):
        async with open_bench(setup, path, "eval", reporter) as bench:
            bench = with_hard_set(bench, setup.prepared, folder.find_run(named)) if named else bench
            write_atomically(path / "harness.py", proposal.source.encode())
            await announce_evaluations([proposal.source], "search", bench, setup.settings.budget, path, reporter)
            reporter.plan(1, bench.gateway.meter, None)
            reporter.start(proposal.name, bench.size("search"), 1)
            async with bench.gateway.finishing_calls_in_flight():
                result = await evaluation.evaluate(
                    bench.for_origin(proposal.origin), proposal.source, "search", path, reporter.advance
                )
    candidate = Candidate(0, proposal.name, 0, proposal.origin, proposal.hypothesis, "complete", result=result)
    write_atomically(path / "result.json", json_line(candidate.to_json(), indent=2))
    return candidate, path


async def test(overrides: Sequence[str], reporter: Reporter) -> HeldOut:
    """The held-out test of `run=`, or else of the latest run."""
    named, overrides = take_run(overrides)
    path = folder.find_run(named)
    with locked(path):
        setup, run = header.reopen(path, overrides), Run(path)
        header.check_same(path, setup)
        wanted = setup.settings.test
        also = [setup.harness(name) for name in wanted.also]
        entrants = selection.entrants(run)
        if wanted.against and wanted.against not in [each.name for each in entrants]:
            also.append(setup.harness(wanted.against))
        check_confinement(setup, [each.origin for each in entrants] + [each.origin for each in also], reporter)
        if not any(dataset.items("test") for dataset in setup.datasets):
            raise UserError(f"The data of {path} has no test split: add a test file, and search again in a new run.")
        reporter.opened(path)
        models, missing = _with_keys(setup.test_models, reporter)
        others = {f"test.models[{at}]": model for at, model in enumerate(models)}
        async with (
            open_bench(setup, path, "test", reporter, **others) as bench,
            bench.gateway.finishing_calls_in_flight(),
        ):
            gateways = [bench.gateway.with_model(model, "model") for model in models]
            plan = Plan(also, gateways, missing, wanted.against, wanted.votes)
            test_bench = replace(bench, trials=wanted.trials or bench.trials)
            estimate = forecast_selection(bench, selection.to_select(run, bench, setup.settings.winner))
            estimate += forecast_test(test_bench, run, len(also), models, wanted.votes)
            _announce_test(estimate, [wanted.model_dump(), list(others)], run, bench, setup, reporter)
            choice = await selection.choose(run, bench, setup.settings.winner, reporter)
            return await held_out_test(run, test_bench, choice, plan, reporter)


def _announce_test(estimate: Estimate, plan: Any, run: Run, bench: Bench, setup: Setup, reporter: Reporter) -> None:
    """The estimate is for a whole test, so a resumed one spends less."""
    meter = bench.gateway.meter
    plan = [plan, setup.settings.winner.model_dump(), len(run.usd_after)]
    basis = "from the search's calls" + (", less whatever an earlier test has finished" if meter.spent.calls else "")
    if not bench.smoke:
        caps.announce(estimate, basis, plan, setup.settings.budget, meter, run.path, reporter)
    reporter.plan(estimate.work, meter, None)


async def winner_of(run: Run, setup: Setup, reporter: Reporter, *, afresh: bool = False) -> Candidate:
    """That of the run's held-out test, or else the one that a test would now fix."""
    if not afresh and (tested := selection.last_winner(run)):
        return tested
    check_confinement(setup, [each.origin for each in run.candidates.values()], reporter)
    selects = all(dataset.items("select") for dataset in setup.datasets)
    async with (
        open_bench(setup, run.path, "test", reporter, selects) as bench,
        bench.gateway.finishing_calls_in_flight(),
    ):
        estimate = forecast_selection(bench, selection.to_select(run, bench, setup.settings.winner))
        _announce_test(estimate, "selection", run, bench, setup, reporter)
        return (await selection.choose(run, bench, setup.settings.winner, reporter)).winner


async def announce_evaluations(
    sources: Sequence[str], split: str, bench: Bench, budget: Budget, place: Path, reporter: Reporter
) -> None:
    """Tell what it will cost to evaluate harnesses that have not been measured on this bench."""
    if budget.usd == "estimate" or costs_money(bench):
        foreseen = {code: await foresee(bench, code) for code in sources}
        estimate = combined(Estimator(bench).evaluation(workload, split) for workload in foreseen.values())
        plan = [list(sources), bench.size(split)]
        caps.announce(estimate, describe_basis(bench, foreseen), plan, budget, bench.gateway.meter, place, reporter)


async def corpus(overrides: Sequence[str], reporter: Reporter) -> dict[str, Any]:
    """Build a corpus, and tell what is in it, and what the data's problems mask."""
    setup = Setup(compose(["task=math", *(each for each in overrides if parts(each)[1] not in ("run", "task"))]))
    assert isinstance(setup.task, Math)
    built, overlaps = await setup.task.masked_corpus(setup.problems, reporter)
    built.close()
    facts = {"folder": str(built.folder), "size": len(built), "read": built.facts["read"]}
    return facts | {"summary": describe(built, overlaps), "masked": [vars(each) for each in overlaps]}


def _with_keys(models: Sequence[Provider], reporter: Reporter) -> tuple[list[Provider], dict[str, str]]:
    """Those that can be called, and why each of the rest cannot."""
    usable, missing = [], {}
    for model in models:
        try:
            if model.vendor != "":
                model.endpoint()
            usable.append(model)
        except MissingKey as error:
            missing[model.settings.name] = str(error)
            reporter.note(f"{model.settings.name} will be shown as missing: {error}")
    return usable, missing
