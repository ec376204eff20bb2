"""The data sets that metaharness names have the sizes and labels that the docs give."""

from collections import Counter

import pytest
from data_files import load_datasets
from support import mirror

from metaharness.grading.rules import charges


@pytest.mark.fast
def test_the_starter_set_is_large_marked_and_can_be_sampled():
    [whole] = load_datasets("data.sample=null")
    assert len(whole.labels) == 14
    assert sum(len(items) for items in whole.splits.values()) == 448

    [sample] = load_datasets("data.sample={search:30,test:60}")
    assert len(sample.items("search")) == 30
    assert len(sample.items("test")) == 60
    examples_per_label = Counter(item.target for item in sample.items("search"))
    assert set(examples_per_label.values()) <= {2, 3}
    assert "model-written" in sample.notes[0]
    assert "stratified sample" in sample.notes[1]


def test_the_paper_s_sets_have_its_splits(monkeypatch):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    datasets = {dataset.name: dataset for dataset in load_datasets("data=paper", "model=anthropic")}
    sizes = {
        name: [len(dataset.items(split)) for split in ("train", "search", "test")] for name, dataset in datasets.items()
    }
    assert sizes == {"uspto": [50, 30, 100], "symptom2disease": [200, 50, 212], "lawbench": [200, 50, 100]}
    label_counts = {name: len(dataset.labels) for name, dataset in datasets.items()}
    assert label_counts == {"uspto": 0, "symptom2disease": 22, "lawbench": 0}

    targets = [item.target for items in datasets["lawbench"].splits.values() for item in items]
    assert len({charge for target in targets for charge in charges(target)}) == 172
    assert [dataset.name for dataset in load_datasets("data=[uspto,lawbench]")] == ["uspto", "lawbench"]
