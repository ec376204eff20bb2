"""A run's winner and seeds on data sets that its search never saw."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from metaharness.api import header, operations
from metaharness.config.bench import check_confinement, open_bench
from metaharness.config.compose import compose
from metaharness.config.setup import Setup
from metaharness.data import splits
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.evaluation.evaluate import evaluate
from metaharness.report.sheet import Sheet
from metaharness.reporter import Reporter
from metaharness.runs import folder
from metaharness.runs.run import Proposal, Run, locked
from metaharness.storage import digest
from metaharness.tasks.classification.task import Classification

_TRAINING_EXAMPLES = 200


async def test_unseen(overrides: Sequence[str], reporter: Reporter) -> tuple[Sheet, dict[str, str]]:
    """Returns the table, and why each set that it lacks is missing."""
    named, overrides = header.take_run(overrides)
    path = folder.find_run(named)
    with locked(path):
        setup, run = header.reopen(path, overrides), Run(path)
        header.check_same(path, setup)
        if not isinstance(setup.task, Classification):
            raise UserError(f"The unseen data sets are for classification, and {path} is not: name another run.")
        winner = await operations.winner_of(run, setup, reporter)
        chosen = {each.id: each for each in (winner, *run.candidates.values()) if each is winner or not each.iteration}
        entrants = [Proposal(each.name, run.sources[id], each.origin) for id, each in chosen.items()]
        entrants += map(setup.harness, setup.settings.test.also)
        check_confinement(setup, [each.origin for each in entrants], reporter)
        setup.datasets, missing = _load(setup, reporter)
        names, rows = setup.settings.ood.data, []
        mean = f"mean of {len(setup.datasets)}" + f" of {len(names)}" * bool(missing)
        async with open_bench(setup, path, "ood", reporter) as bench, bench.gateway.finishing_calls_in_flight():
            sources = [entrant.source for entrant in entrants]
            await operations.announce_evaluations(sources, "test", bench, setup.settings.budget, path, reporter)
            for at, entrant in enumerate(entrants):
                row: dict[str, Any] = {"name": entrant.name, **dict.fromkeys(names, "missing")}
                reporter.plan(len(entrants) - at, bench.gateway.meter, None)
                for dataset in bench.datasets:
                    own, mark = replace(bench, datasets=[dataset]), digest(entrant.source, dataset.fingerprint())[:8]
                    reporter.start(f"{entrant.name} on {dataset.name}", own.size("test"), 1 / len(bench.datasets))
                    place = run.private / "ood" / f"{entrant.name}-{dataset.name}-{mark}"
                    row[dataset.name] = (await evaluate(own, entrant.source, "test", place, reporter.advance)).score
                row[mean] = fmean(row[dataset.name] for dataset in bench.datasets)
                rows.append(row | {"role": "winner" if not at else "seed" if at < len(chosen) else "not searched"})
        sheet = Sheet(rows, shares=[*names, mean])
        sheet.save_all(run.private / "ood" / "table")
        return sheet, missing


def _load(setup: Setup, reporter: Reporter) -> tuple[list[Dataset], dict[str, str]]:
    settings, found, missing = setup.settings, [], {}
    size = settings.ood.examples or (settings.data.sample or {}).get("test")
    for name in settings.ood.data:
        other = Setup(compose([f"data={name}", f"seed={settings.seed}"]))
        try:
            for dataset in other.prepared:
                spare = [item for split in ("train", "search", "select") for item in dataset.items(split)]
                train = [replace(item, id=f"{at:04}") for at, item in enumerate(spare, 1)]
                kept = {"train": train[:_TRAINING_EXAMPLES], "test": dataset.items("test")}
                found.append(
                    splits.sample(replace(dataset, splits=kept), {"test": size} if size else {}, settings.seed)
                )
        except UserError as error:
            missing[name] = str(error)
        reporter.note(f"Warning: the search used {name}, so it is not unseen." * (name in settings.data.sets))
    if not found:
        raise UserError(f"None of the sets in ood.data can be had. {next(iter(missing.values()), 'Name one.')}")
    return found, missing
