"""Makes the search set hard: mostly examples that the baseline gets wrong, mixed with some that it gets right.

A pool is a data set before sampling. The hard set is drawn from the pool's search split, and no other split changes.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from metaharness.data.dataset import Dataset
from metaharness.data.splits import stratified
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import example_scores
from metaharness.search.settings import HardSetSettings
from metaharness.storage import json_line, write_atomically

_CHOSEN_IDS_FILE = Path("private", "hard.json")


def is_chosen(run_path: Path) -> bool:
    return (run_path / _CHOSEN_IDS_FILE).exists()


async def choose(
    settings: HardSetSettings,
    baseline: HarnessFiles,
    pools: Sequence[Dataset],
    evaluator: Evaluator,
    run_path: Path,
    reporter: Reporter,
) -> None:
    """Score the baseline on the pools, and store in the run which examples make up the hard set."""
    # Under another name the split gets other samples, so the baseline's bad luck does not carry into the search.
    screening = replace(evaluator, datasets=pools).with_copy_of_split("search", named="screen")
    folder = run_path / "private" / "screen"
    reporter.start("finding what the baseline gets wrong", screening.count_trials("screen"))
    await evaluate(screening, baseline, "screen", folder, reporter.advance)
    scores = example_scores(read_outcomes(folder))

    chosen_ids = {}
    for pool, sampled in zip(pools, evaluator.datasets, strict=True):
        items = stratified(pool.items("search"), evaluator.seed)
        size = settings.size or _default_size(pool_size=len(items), sample_size=len(sampled.items("search")))
        wrong = [item.id for item in items if scores[pool.name][item.id] < 1]
        right = [item.id for item in items if scores[pool.name][item.id] >= 1]
        # More misses are taken if there are too few hits to fill the set.
        wanted_wrong = max(round(size * (settings.share or 0)), size - len(right))
        wrong = wrong[:wanted_wrong]
        chosen_ids[pool.name] = wrong + right[: size - len(wrong)]
        reporter.note(
            f"{pool.name}: the baseline missed {len(wrong)} of the {len(chosen_ids[pool.name])} to search on."
        )
    write_atomically(run_path / _CHOSEN_IDS_FILE, json_line(chosen_ids))


def with_hard_set(evaluator: Evaluator, pools: Sequence[Dataset], run_path: Path) -> Evaluator:
    """Return the evaluator with the run's hard set as its search split, or unchanged if the run has none."""
    if not is_chosen(run_path):
        return evaluator
    chosen_ids = json.loads((run_path / _CHOSEN_IDS_FILE).read_bytes())
    datasets = []
    for dataset, pool in zip(evaluator.datasets, pools, strict=True):
        hard_items = [item for item in pool.items("search") if item.id in chosen_ids[pool.name]]
        datasets.append(replace(dataset, splits={**dataset.splits, "search": hard_items}))
    return replace(evaluator, datasets=datasets)


def _default_size(*, pool_size: int, sample_size: int) -> int:
    """Return the size of the sample if the pool is sampled, and otherwise half of the pool."""
    if sample_size < pool_size:
        return sample_size
    return (pool_size + 1) // 2
