"""The best seed with the winner's compute: several samples of it, and a majority vote."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from metaharness.data.dataset import Dataset, Item
from metaharness.evaluation.evaluate import evaluate
from metaharness.evaluation.session import Bench
from metaharness.loop.statistics import Gain, Scores, gain_between
from metaharness.reporter import Reporter
from metaharness.runs.records import Result
from metaharness.runs.trace import read_trace, trace_path

_TEMPERATURE = 0.7  # For the further samples, where a call's own is 0.
_ALIKE = 1.1  # A winner that spends up to this many times as much spends the same.


@dataclass(frozen=True)
class Vote:
    samples: int
    needed: int  # To match the winner in full.
    score: float
    gain: Gain  # The winner's, over it.


def samples_to_match(winner: Result, seed: Result) -> int:
    """At least three where it is more than one, since two cannot outvote the first."""
    tokens = [each.context_tokens + each.completion_tokens for each in (winner, seed)]
    ratio = max(winner.calls / max(1, seed.calls), tokens[0] / max(1, tokens[1]))
    return max(3, math.ceil(ratio)) if ratio > _ALIKE or winner.calls > seed.calls else 1


def can_vote(bench: Bench) -> bool:
    return all(bench.task.ballot(dataset) for dataset in bench.datasets)


async def vote(code: str, tested: Path, samples: int, bench: Bench, reporter: Reporter, work: float = 0) -> Scores:
    """The seed's own test answer in `tested` is the first ballot, and wins a tie."""
    gateway, folder = bench.gateway.paid_by("votes"), tested / "votes"
    datasets = [replace(each, splits={**each.splits, "votes": each.items("test")}) for each in bench.datasets]
    more = replace(bench, datasets=datasets, gateway=gateway, trials=samples - 1, temperature=_TEMPERATURE)
    reporter.start(f"the best seed, {samples - 1} more times", more.size("votes"), work)
    await evaluate(more, code, "votes", folder, reporter.advance)

    def majority(dataset: Dataset, item: Item) -> float:
        read = bench.task.ballot(dataset)
        assert read
        counts, scores = Counter[Hashable](), dict[Hashable, float]()
        for place, trial in [(tested, 1), *((folder, trial) for trial in range(1, samples))]:
            *_, result = read_trace(trace_path(place, dataset.name, item.id, trial))
            if ballot := read(result["answer"]):
                counts[ballot] += 1
                scores.setdefault(ballot, result["score"])
        return scores[counts.most_common(1)[0][0]] if counts else 0

    return {each.name: {item.id: majority(each, item) for item in each.items("test")} for each in datasets}


def against(winner: Scores, voted: Scores, samples: int, needed: int) -> Vote:
    return Vote(
        samples, needed, fmean(fmean(each.values()) for each in voted.values()), gain_between([winner], [voted])
    )
