"""Opens a search, new or resumed. All that can be refused at no cost is refused before its folder is written."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import asdict, replace
from pathlib import Path

from metaharness.apps import first_trial
from metaharness.apps.application import Application
from metaharness.apps.pool import app_workers_of
from metaharness.apps.work_tree import keep_runs_out_of_the_way
from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.estimation.least_cost import check_affordable
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.regrading import regrade_if_outdated
from metaharness.grading.grade import GRADER_VERSION
from metaharness.heldout.ladder import Ladder, can_check_leads
from metaharness.heldout.statistics import smallest_detectable_gain
from metaharness.operations import header
from metaharness.operations.estimates import announce_search
from metaharness.proposers.base import Proposer
from metaharness.reporter import Reporter
from metaharness.runs import data_summary, events, folder
from metaharness.runs.records import Proposal
from metaharness.runs.run import Run, locked
from metaharness.runs.snapshot import MANIFEST
from metaharness.search import hard, warm_start
from metaharness.search.audit import Audit
from metaharness.search.search import Search
from metaharness.search.settings import SearchPlan
from metaharness.tasks.base import HARBOR_PREFIX

_FEW_TRIALS = 24  # A search set with fewer gets a warning.
NOTHING_TO_TUNE = (
    "`tune` has nothing to tune in an application: set proposer=claude-code, codex or agent, or use `ask` and `tell`."
)
_TUNE_NOTE = (
    "The proposer is `tune`, which only picks values for constants that the seeds declare. It is not the paper's "
    "proposer, a coding agent: for that, give ANTHROPIC_API_KEY and set proposer=claude-code (PROPOSER in Make)."
)


@asynccontextmanager
async def open_search(
    experiment: Experiment, path: Path, plan: SearchPlan, proposer: Proposer | None, reporter: Reporter
) -> AsyncIterator[Search]:
    """Lock the run folder at `path`, and yield a search whose seeds are recorded and whose models are open.

    `proposer` is None where candidates come from outside, as with the `ask` and `tell` commands.
    """
    settings = experiment.settings
    given = experiment.config.given
    with locked(path):
        run = _open_existing_run(experiment, path, reporter)
        is_new = run is None or not run.candidates
        turns_left = max(0, plan.iterations - (len(run.iterations) if run else 0))
        if not turns_left:
            proposer = None

        # A run holds copies of its seeds and notes, so their files are needed again only if they are named again.
        seeds = _new_seeds(experiment, run) if is_new or "seeds" in given else []
        adds_experience = is_new or "experience.runs" in given or "experience.notes" in given
        if adds_experience:
            warm_start.check(settings.experience, experiment.data.whole)
        _check_code(experiment, run, seeds, proposer, reporter, expects_proposals=turns_left > 0)

        has_evaluations = bool(seeds or turns_left or (run and run.unfinished))
        calls_models = has_evaluations or settings.view == "summaries"  # Otherwise `ask` only copies a folder.
        proposer_model = proposer.model if proposer else None
        other_models = {"proposer.model": proposer_model} if proposer_model else {}
        async with open_evaluator(
            experiment, path, "search", reporter, other_models=other_models, replay_only=not calls_models
        ) as evaluator:
            proposer_gateway = evaluator.gateway.with_model(proposer_model, "proposer") if proposer_model else None
            seed_files = [seed.files for seed in seeds]
            app_to_try = app_workers_of(evaluator) if is_new else None
            if app_to_try:
                await first_trial.try_at_no_cost(evaluator, app_to_try, reporter)
            if calls_models and not plan.smoke:
                await announce_search(evaluator, run, seed_files, proposer_gateway, plan, settings, path, reporter)
            if is_new:
                await check_affordable(evaluator, seed_files, proposer_gateway, will_propose=turns_left > 0)
            if app_to_try:
                await first_trial.try_for_real(evaluator, app_to_try)

            run = _record_start(experiment, path, run, evaluator, plan, reporter)
            if adds_experience:
                _add_starting_experience(experiment, run)
            elif not (run.experience.path / "train").exists():
                warm_start.add_training_examples(run, experiment.data.sampled)
            evaluator = await _with_final_search_set(experiment, evaluator, path, reporter)
            data_summary.write(path, evaluator.datasets)
            await regrade_if_outdated(run, evaluator, reporter)
            if not plan.smoke:
                reporter.note(_describe_resolution(evaluator.datasets, evaluator.count_trials("search")))
            if plan.racing and turns_left and evaluator.metric:
                reporter.note(f"Racing is off, since it predicts a mean, and the score is {evaluator.metric.name}.")
            if seeds:
                audit = Audit(evaluator.datasets)
                run.add_candidates(0, [replace(seed, flags=audit.check(seed.files).flags) for seed in seeds])
            is_tune = proposer is not None and proposer.name == "tune"  # It could not use the answer.
            checks_leads = plan.ladder and not is_tune and can_check_leads(evaluator)
            ladder = Ladder(run, evaluator, reporter) if checks_leads else None
            with closing(Search(run, evaluator, plan, reporter, proposer_gateway, ladder)) as search:
                yield search


def _open_existing_run(experiment: Experiment, path: Path, reporter: Reporter) -> Run | None:
    if not folder.is_run(path):
        return None
    header.check_binding(path, experiment.binding())
    changed = header.changed_limits(path, experiment.settings.budget.limits)
    if changed:
        reporter.note(f"Warning: {', '.join(changed)} changed. Earlier candidates keep the scores they had.")
    run = Run(path)
    header.warn_of_changed_code(run, experiment.task, reporter)
    return run


def _new_seeds(experiment: Experiment, run: Run | None) -> list[Proposal]:
    """Return the seeds that the settings name, and that the run does not hold yet."""
    settings = experiment.settings
    if not settings.seed_names:
        raise UserError("seeds is empty: name at least one, as in seeds=[zero_shot].")
    for name in settings.seed_names:
        if name.startswith(HARBOR_PREFIX):
            raise UserError(f"{name} is not a harness, so it cannot be a seed: name it in test.also, or `eval` it.")

    named = [experiment.harness(name) for name in settings.seed_names]
    seeds_by_fingerprint = {seed.files.fingerprint(): seed for seed in named}
    if run is None:
        return list(seeds_by_fingerprint.values())
    held_fingerprints = {run.files[seed.id].fingerprint() for seed in run.seeds}
    # A run keeps its shipped seeds as they were, even if a later release has edited them.
    held_shipped_names = {seed.name for seed in run.seeds if seed.origin == "shipped"}
    return [
        seed
        for fingerprint, seed in seeds_by_fingerprint.items()
        if fingerprint not in held_fingerprints and not (seed.origin == "shipped" and seed.name in held_shipped_names)
    ]


def _check_code(
    experiment: Experiment,
    run: Run | None,
    seeds: Sequence[Proposal],
    proposer: Proposer | None,
    reporter: Reporter,
    *,
    expects_proposals: bool,
) -> None:
    """Raise `UserError` if this machine must not run the candidates, or if the proposer cannot work from them."""
    origins = [seed.origin for seed in seeds]
    sources = [seed.files.source for seed in seeds]
    if run:
        origins += [candidate.origin for candidate in run.candidates.values()]
        sources += [files.source for files in run.files.values()]
    if expects_proposals:
        origins.append(proposer.name if proposer else "file")
    experiment.check_may_run(origins, reporter)
    if proposer:
        if experiment.application and (proposer.name == "tune" or experiment.settings.then_tune):
            raise UserError(NOTHING_TO_TUNE)
        proposer.check(sources)
        experiment.sandbox.check(gateway=proposer.model is not None)
        if proposer.name == "tune":
            reporter.note(_TUNE_NOTE)


def _record_start(
    experiment: Experiment, path: Path, run: Run | None, evaluator: Evaluator, plan: SearchPlan, reporter: Reporter
) -> Run:
    header.write(path, experiment)
    folder.mark_latest(path)
    reporter.opened(path)
    if run is None:
        run = Run(path)
    if experiment.application:
        _store_or_compare(experiment.application, run, reporter)
    started = events.Started(
        overrides=experiment.config.overrides.words,
        sandbox=experiment.sandbox.name,
        priced=evaluator.gateway.meter.priced,
        versions=header.versions(),
        grader_version=GRADER_VERSION,
        objective=asdict(evaluator.objective),
        code=experiment.task.code,
        granted=experiment.settings.app.grants(),
        iterations=plan.iterations,
    )
    run.record(started)
    return run


def _store_or_compare(application: Application, run: Run, reporter: Reporter) -> None:
    """Store the application's files in a new run. In an older one, say if they have changed since."""
    if (run.experience.path / MANIFEST).exists():
        changes = application.describe_changes_since()
        if changes:
            reporter.note(f"{changes} The run goes on with the files that it has stored.")
        return
    application.original.store_in(run.experience.path)
    keep_runs_out_of_the_way(run.path, application.original, application.tree.path)
    reporter.note(application.describe())


def _add_starting_experience(experiment: Experiment, run: Run) -> None:
    warm_start.record_shown_inputs(run, experiment.data.whole)
    warm_start.add_training_examples(run, experiment.data.sampled)
    warm_start.add_earlier_runs(run, experiment.settings.experience.runs)
    warm_start.add_notes(run, experiment.settings.experience.notes)


async def _with_final_search_set(
    experiment: Experiment, evaluator: Evaluator, path: Path, reporter: Reporter
) -> Evaluator:
    """If `hard.share` asks for it, replace the search set by a hard one, which is chosen when the run first starts."""
    settings = experiment.settings
    pools = experiment.data.prepared
    if settings.hard.share and not hard.is_chosen(path):
        baseline = experiment.harness(settings.hard.baseline or settings.seed_names[0])
        async with evaluator.gateway.finishing_calls_in_flight():
            await hard.choose(settings.hard, baseline.files, pools, evaluator, path, reporter)
    return hard.with_hard_set(evaluator, pools, path)


def _describe_resolution(datasets: Sequence[Dataset], search_trials: int) -> str:
    """Say how large a gain must be for the search set, and the test set, to tell it from chance."""
    clauses = []
    for split in ("search", "test"):
        sizes = [len(dataset.items(split)) for dataset in datasets]
        if all(sizes):
            clauses.append(
                f"{100 * smallest_detectable_gain(datasets, split):.0f} points on {sum(sizes)} {split} examples"
            )
    text = f"The smallest gain that these sets can resolve is about {' and '.join(clauses)}."
    if search_trials < _FEW_TRIALS:
        text += " Warning: on so few search examples gains cannot be resolved. Add examples, or raise task.trials."
    return text
