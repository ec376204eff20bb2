"""The `test` command, and the choice of a run's winner for the commands that need one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.config.loading import Config
from metaharness.config.objects import build_test_models
from metaharness.config.settings import Settings
from metaharness.errors import MissingKey, UserError
from metaharness.estimation import caps
from metaharness.estimation.estimate import Estimate, Estimator, combined
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.regrading import regrade_if_outdated
from metaharness.heldout import selection
from metaharness.heldout.no_winner import NoWinner
from metaharness.heldout.result import HeldOutResult
from metaharness.heldout.testing import HeldOutPlan, HeldOutTest
from metaharness.models.base import Provider
from metaharness.operations import header
from metaharness.operations.existing_run import open_run
from metaharness.report.status_recorder import StatusRecorder
from metaharness.reporter import Reporter
from metaharness.runs.records import Candidate
from metaharness.runs.run import Run
from metaharness.search.hard import with_hard_set
from metaharness.storage import json_line, write_atomically


async def test(config: Config, reporter: Reporter) -> HeldOutResult:
    """Choose a run's winner, and then test it beside the seeds on the test split. Raises `NoWinner`."""
    with StatusRecorder("test", reporter, settings_to_repeat(config)) as recorder:
        return await _test(config, recorder)


def settings_to_repeat(config: Config) -> list[str]:
    """Return the overrides with which a test that was cut off is resumed. `test.fresh` would make it start again."""
    return config.given.without("run", "test.fresh").words


async def _test(config: Config, reporter: Reporter) -> HeldOutResult:
    settings = config.settings
    with open_run(config) as (run, experiment):
        extras = [experiment.harness(name) for name in settings.test.also]
        searched = selection.always_tested(run)
        against = settings.test.against
        if against and against not in [candidate.name for candidate in searched]:
            extras.append(experiment.harness(against))
        origins = [candidate.origin for candidate in searched] + [extra.origin for extra in extras]
        experiment.check_may_run(origins, reporter)
        if not any(dataset.items("test") for dataset in experiment.data.sampled):
            raise UserError(
                f"The data of {run.path} has no test split: add a test file, and search again in a new run."
            )
        reporter.opened(run.path)
        header.warn_of_changed_code(run, experiment.task, reporter)

        models, missing_models = _split_by_having_a_key(build_test_models(settings, experiment.model), reporter)
        other_models = {f"test.models[{index}]": model for index, model in enumerate(models)}
        async with (
            open_evaluator(experiment, run.path, "test", reporter, other_models=other_models) as evaluator,
            evaluator.gateway.finishing_calls_in_flight(),
        ):
            await _regrade(run, experiment, evaluator, reporter)
            plan = HeldOutPlan(
                extra_harnesses=extras,
                other_models=[evaluator.gateway.with_model(model, "model") for model in models],
                missing_models=missing_models,
                against=against,
                max_vote_samples=_max_vote_samples(config),
                winner_only=settings.test.winner_only,
                fresh=settings.test.fresh,
                all_at_once=settings.smoke.running,
            )
            test_trials = settings.test.trials or evaluator.trials
            held_out_test = HeldOutTest(run, replace(evaluator, trials=test_trials), plan, reporter)
            with _storing_no_winner(run):
                estimate = _estimate_selection(run, evaluator, settings) + held_out_test.estimate()
            _announce(estimate, [settings.test.model_dump(), list(other_models)], run, evaluator, settings, reporter)
            if not settings.smoke.running and not plan.winner_only:
                _note_the_cheaper_test(held_out_test, reporter)

            chosen = await selection.select(run, evaluator, settings.winner, reporter)
            return await held_out_test.carry_out(chosen)


def _max_vote_samples(config: Config) -> int:
    """`test.winner_only` leaves out the vote too, unless the user has asked for one."""
    test = config.settings.test
    if test.winner_only and "test.votes" not in config.overrides:
        return 0
    return test.votes


async def find_winner(run: Run, experiment: Experiment, reporter: Reporter, *, choose_again: bool = False) -> Candidate:
    """Return the winner of the run's held-out test, or else the one that a test would choose now."""
    tested_winner = selection.last_winner(run)
    if tested_winner and not choose_again:
        return tested_winner
    settings = experiment.settings
    experiment.check_may_run([candidate.origin for candidate in run.candidates.values()], reporter)
    has_select_split = all(dataset.items("select") for dataset in experiment.data.sampled)
    async with (
        open_evaluator(experiment, run.path, "test", reporter, replay_only=not has_select_split) as evaluator,
        evaluator.gateway.finishing_calls_in_flight(),
    ):
        await _regrade(run, experiment, evaluator, reporter)
        _announce(_estimate_selection(run, evaluator, settings), "selection", run, evaluator, settings, reporter)
        chosen = await selection.select(run, evaluator, settings.winner, reporter)
        return chosen.winner


@contextmanager
def _storing_no_winner(run: Run) -> Iterator[None]:
    try:
        yield
    except NoWinner as verdict:
        write_atomically(run.private / "test" / "report.json", json_line(verdict.to_json(), indent=2))
        raise


async def _regrade(run: Run, experiment: Experiment, evaluator: Evaluator, reporter: Reporter) -> None:
    await regrade_if_outdated(run, with_hard_set(evaluator, experiment.data.prepared, run.path), reporter)


def _note_the_cheaper_test(test: HeldOutTest, reporter: Reporter) -> None:
    whole_tokens = test.estimate().total.tokens
    smaller_tokens = (
        replace(test, plan=replace(test.plan, winner_only=True, max_vote_samples=0)).estimate().total.tokens
    )
    if smaller_tokens < whole_tokens:
        reporter.note(
            f"The test split will take about {whole_tokens:,} tokens. "
            f"test.winner_only=true tests only the winner and the baseline, for about {smaller_tokens:,}."
        )


def _estimate_selection(run: Run, evaluator: Evaluator, settings: Settings) -> Estimate:
    finalists = selection.finalists_to_score(run, evaluator, settings.winner)
    return combined(Estimator(evaluator).repeat(finalist.search_result, "select") for finalist in finalists)


def _announce(
    estimate: Estimate, test_asked_for: Any, run: Run, evaluator: Evaluator, settings: Settings, reporter: Reporter
) -> None:
    """Tell the user the estimate. It is for a whole test, so one that is resumed spends less."""
    meter = evaluator.gateway.meter
    if not settings.smoke.running:
        if settings.budget.usd == "estimate":
            work_asked_for = [test_asked_for, settings.winner.model_dump(), len(run.usd_after)]
            caps.cap_by_estimate(estimate, work_asked_for, meter, run.path, reporter)
        basis = "from the search's calls"
        if meter.spent.calls:
            basis += ", less whatever an earlier test has finished"
        caps.announce(estimate, basis, meter, reporter)
    reporter.plan(estimate.work, meter, None)


def _split_by_having_a_key(models: Sequence[Provider], reporter: Reporter) -> tuple[list[Provider], dict[str, str]]:
    """Return the models that can be called, and for each of the rest, by its name, which key it lacks."""
    usable = []
    missing = {}
    for model in models:
        runs_in_this_process = model.vendor == ""
        try:
            if not runs_in_this_process:
                model.endpoint()
        except MissingKey as error:
            missing[model.settings.name] = str(error)
            reporter.note(f"{model.settings.name} will be shown as missing: {error}")
        else:
            usable.append(model)
    return usable, missing
