"""Finds what undermines a verdict in the test's data and in the winner's answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from metaharness.data.dataset import Dataset
from metaharness.data.splits import comparable
from metaharness.evaluation.evaluator import Evaluator
from metaharness.harness.values import as_json_text
from metaharness.runs.records import ExampleKey
from metaharness.runs.trace import last_events, trace_path

_NOTABLE_MAJORITY = 0.25  # Where the targets are not labels, a lower rate is not worth a mention.


@dataclass(frozen=True)
class DataFacts:
    examples: int
    distinct_inputs: int
    overlap: dict[str, int]  # How many test examples have an input that another split has too, by that split.
    seen: frozenset[ExampleKey]  # Those examples.
    majority_rate: float | None  # The score of always giving each data set's commonest target.
    tests_on_search_split: bool  # Whether the settings ask for that.


def examine_data(datasets: Sequence[Dataset]) -> DataFacts:
    test_inputs = {
        (dataset.name, item.id): comparable(item.whole_input) for dataset in datasets for item in dataset.items("test")
    }
    overlap = {}
    seen: set[ExampleKey] = set()
    for split in ("train", "search", "select"):
        other_inputs = {comparable(item.whole_input) for dataset in datasets for item in dataset.items(split)}
        shared = {key for key, text in test_inputs.items() if text in other_inputs}
        if shared:
            overlap[split] = len(shared)
            seen |= shared
    return DataFacts(
        examples=len(test_inputs),
        distinct_inputs=len(set(test_inputs.values())),
        overlap=overlap,
        seen=frozenset(seen),
        majority_rate=_majority_rate(datasets),
        tests_on_search_split=not all(dataset.held_out for dataset in datasets),
    )


def commonest_answer_share(evaluator: Evaluator, folder: Path) -> float | None:
    """Return how often a harness gave its commonest answer, on the data set where that is most often.

    Return None where that says nothing: if there are no targets, or the test is tiny, or they are all the same.
    """
    shares = []
    for dataset in evaluator.datasets:
        items = dataset.items("test")
        if len(items) < 5 or len({item.target for item in items}) < 2:
            continue
        read = evaluator.task.ballot(dataset) or comparable
        results = [last_events(trace_path(folder, dataset.name, item.id)).get("result", {}) for item in items]
        counts = Counter(read(as_json_text(result.get("answer", ""))) for result in results)
        shares.append(max(counts.values()) / len(items))
    return max(shares, default=None)


def _majority_rate(datasets: Sequence[Dataset]) -> float | None:
    rates = []
    for dataset in datasets:
        counts = Counter(comparable(item.target) for item in dataset.items("test") if item.target)
        if not counts:
            return None
        commonest = max(counts.values())
        rates.append(commonest / len(dataset.items("test")) if commonest > 1 or dataset.labels else 0)
    has_labels = all(dataset.labels for dataset in datasets)
    return fmean(rates) if has_labels or fmean(rates) >= _NOTABLE_MAJORITY else None
