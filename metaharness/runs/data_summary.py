"""What a run keeps about its data sets, so that a report needs neither their files nor their download."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from metaharness.data.dataset import MUST_PASS, SPLITS, Dataset, Item
from metaharness.data.splits import comparable
from metaharness.storage import json_line, write_atomically

_FILE = "private/data.json"


@dataclass(frozen=True)
class DataSummary:
    name: str
    sizes: Mapping[str, int]  # The number of examples, by split.
    labels: Sequence[str] = ()  # It is empty unless each target is one of these.
    # By split: how many examples of different inputs would tell as much as these, among which inputs may repeat.
    effective_sizes: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(
            name=dataset.name,
            sizes={split: len(dataset.items(split)) for split in (*SPLITS, MUST_PASS)},
            labels=[] if dataset.grader == "label_set" else list(dataset.labels),
            effective_sizes={split: _effective_size(dataset.items(split)) for split in ("search", "select", "test")},
        )

    def effective_size(self, split: str) -> float:
        return self.effective_sizes.get(split, self.sizes.get(split, 0))


def write(run_path: Path, datasets: Sequence[Dataset]) -> None:
    write_atomically(run_path / _FILE, json_line([asdict(DataSummary.of(dataset)) for dataset in datasets]))


def read(run_path: Path) -> list[DataSummary] | None:
    """Return None for a run that has no summary, as those of the first release do."""
    path = run_path / _FILE
    if not path.exists():
        return None
    return [DataSummary(**stored) for stored in json.loads(path.read_bytes())]


def _effective_size(items: Sequence[Item]) -> float:
    """This is Kish's formula, in which each input has the weight of its copies."""
    copies = Counter(comparable(item.whole_input) for item in items)
    return len(items) ** 2 / sum(count**2 for count in copies.values()) if items else 0
