"""The `test-ood` command, which scores a run's winner and seeds on data sets that its search never saw."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from metaharness.config.data import load_data
from metaharness.config.evaluator import open_evaluator
from metaharness.config.loading import Config, new_config
from metaharness.config.objects import build_task
from metaharness.config.overrides import Overrides
from metaharness.config.settings import Settings
from metaharness.data import splits
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.heldout.stored_results import StoredResults
from metaharness.operations.estimates import announce_evaluations
from metaharness.operations.existing_run import open_run
from metaharness.operations.heldout import find_winner
from metaharness.report.result_table import ResultTable
from metaharness.reporter import Reporter
from metaharness.runs.records import Proposal
from metaharness.storage import digest
from metaharness.tasks.classification.task import Classification

_TRAINING_EXAMPLES = 200


async def test_unseen(config: Config, reporter: Reporter) -> tuple[ResultTable, dict[str, str]]:
    """Return the table of scores, and why each data set that it lacks could not be had."""
    settings = config.settings
    with open_run(config) as (run, experiment):
        if experiment.application or not isinstance(experiment.task, Classification):
            raise UserError(
                f"The unseen data sets are for classification harnesses, and {run.path} is not: name another run."
            )
        winner = await find_winner(run, experiment, reporter)
        harnesses_with_roles = [(Proposal(winner.name, run.files[winner.id], winner.origin), "winner")]
        for seed in run.seeds:
            if seed.id != winner.id:
                harnesses_with_roles.append((Proposal(seed.name, run.files[seed.id], seed.origin), "seed"))
        for name in settings.test.also:
            harnesses_with_roles.append((experiment.harness(name), "not searched"))
        harnesses = [harness for harness, _ in harnesses_with_roles]
        experiment.check_may_run([harness.origin for harness in harnesses], reporter)

        datasets, missing = _load_unseen_datasets(settings, reporter)
        experiment = replace(experiment, data=replace(experiment.data, sampled=datasets))
        mean_column = f"mean of {len(datasets)}"
        if missing:
            mean_column += f" of {len(settings.ood.data)}"

        rows: list[dict[str, Any]] = []
        async with (
            open_evaluator(experiment, run.path, "ood", reporter) as evaluator,
            evaluator.gateway.finishing_calls_in_flight(),
        ):
            StoredResults(run, "ood").keep_only_under_same_limits(evaluator)
            all_files = [harness.files for harness in harnesses]
            await announce_evaluations(all_files, "test", evaluator, settings.budget, run.path, reporter)
            for harness, role in harnesses_with_roles:
                reporter.plan(len(harnesses) - len(rows), evaluator.gateway.meter, None)
                scores = await _score_on_each_dataset(harness, evaluator, run.private / "ood", reporter)
                cells = dict.fromkeys(settings.ood.data, "missing") | scores
                rows.append({"name": harness.name, **cells, mean_column: fmean(scores.values()), "role": role})

        table = ResultTable(rows, percent_columns=[*settings.ood.data, mean_column])
        table.save_in_every_format(run.private / "ood" / "table")
        return table, missing


async def _score_on_each_dataset(
    harness: Proposal, evaluator: Evaluator, folder: Path, reporter: Reporter
) -> dict[str, float]:
    """Each data set has a folder of its own, so its scores are kept when the list of data sets changes."""
    scores = {}
    for dataset in evaluator.datasets:
        on_this_dataset = replace(evaluator, datasets=[dataset])
        content_hash = digest(harness.files.identity, dataset.fingerprint())[:8]
        own_folder = folder / f"{harness.name}-{dataset.name}-{content_hash}"
        share_of_work = 1 / len(evaluator.datasets)
        reporter.start(f"{harness.name} on {dataset.name}", on_this_dataset.count_trials("test"), share_of_work)
        result = await evaluate(on_this_dataset, harness.files, "test", own_folder, reporter.advance)
        scores[dataset.name] = result.score
    return scores


def _load_unseen_datasets(settings: Settings, reporter: Reporter) -> tuple[Sequence[Dataset], dict[str, str]]:
    """Return the data sets of `ood.data` that can be had, and why each of the others cannot."""
    test_size = settings.ood.examples or (settings.data.sample or {}).get("test")
    datasets = []
    missing = {}
    for name in settings.ood.data:
        own_settings = new_config(Overrides.from_values({"data": name, "seed": settings.seed})).settings
        try:
            prepared = load_data(own_settings, build_task(own_settings)).prepared
            datasets += [_for_testing(dataset, test_size, settings.seed) for dataset in prepared]
        except UserError as error:
            missing[name] = str(error)
        if name in settings.data.sets:
            reporter.note(f"Warning: the search used {name}, so it is not unseen.")
    if not datasets:
        first_cause = next(iter(missing.values()), "Name one.")
        raise UserError(f"None of the sets in ood.data can be had. {first_cause}")
    return datasets, missing


def _for_testing(dataset: Dataset, test_size: int | None, seed: int) -> Dataset:
    """Return a data set with only a training and a test split. Nothing is searched, so any other example may train."""
    others = [item for split in ("train", "search", "select") for item in dataset.items(split)]
    train = [replace(item, id=f"{number:04}") for number, item in enumerate(others[:_TRAINING_EXAMPLES], 1)]
    two_splits = replace(dataset, splits={"train": train, "test": dataset.items("test")})
    return splits.sample(two_splits, {"test": test_size} if test_size else {}, seed)
