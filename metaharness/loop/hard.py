"""A search set of examples that the baseline gets wrong, mixed with some that it gets right."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field, PositiveInt

from metaharness.data.dataset import Dataset
from metaharness.data.splits import stratified
from metaharness.evaluation.evaluate import evaluate
from metaharness.evaluation.session import Bench
from metaharness.models.base import Strict, Text
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.runs.records import example_scores
from metaharness.storage import json_line, write_atomically

_CHOSEN = Path("private", "hard.json")


class Hard(Strict):
    share: float | None = Field(gt=0, le=1)
    size: PositiveInt | None
    baseline: Text | None

    async def choose(self, code: str, pools: Sequence[Dataset], bench: Bench, run: Path, reporter: Reporter) -> None:
        """The pool is scored under another split's name, so the search samples the baseline afresh."""
        screen = replace(bench, datasets=[replace(d, splits={**d.splits, "screen": d.items("search")}) for d in pools])
        reporter.start("finding what the baseline gets wrong", screen.size("screen"))
        await evaluate(screen, code, "screen", run / "private" / "screen", reporter.advance)
        scores, chosen = example_scores(read_outcomes(run / "private" / "screen")), {}
        for pool, sampled in zip(pools, bench.datasets, strict=True):
            items, most = stratified(pool.items("search"), bench.seed), len(sampled.items("search"))
            size = self.size or (most if most < len(items) else (most + 1) // 2)
            wrong, right = ([i.id for i in items if (scores[pool.name][i.id] >= 1) == hit] for hit in (False, True))
            wrong = wrong[: max(round(size * (self.share or 0)), size - len(right))]
            chosen[pool.name] = wrong + right[: size - len(wrong)]
            reporter.note(
                f"{pool.name}: the baseline missed {len(wrong)} of the {len(chosen[pool.name])} to search on."
            )
        write_atomically(run / _CHOSEN, json_line(chosen))


def is_chosen(run: Path) -> bool:
    return (run / _CHOSEN).exists()


def with_hard_set(bench: Bench, pools: Sequence[Dataset], run: Path) -> Bench:
    """The same, if the run has none. The other splits never change."""
    if not is_chosen(run):
        return bench
    chosen = json.loads((run / _CHOSEN).read_bytes())
    datasets = [
        replace(each, splits={**each.splits, "search": [i for i in pool.items("search") if i.id in chosen[pool.name]]})
        for each, pool in zip(bench.datasets, pools, strict=True)
    ]
    return replace(bench, datasets=datasets)
