"""Tests of the public data sets that the classification task can read."""

from pathlib import Path

import pytest
from support import experiment_of, mirror, write_lines


@pytest.mark.parametrize(
    ("name", "labels"), [("scicite", 3), ("finer", 12), ("phrasebank", 3), ("banking77", 77), ("ag_news", 4)]
)
def test_a_public_set_has_its_labels_and_no_text_in_two_splits(monkeypatch, name, labels):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    [dataset] = experiment_of(f"data={name}", "data.sample=null").data.sampled
    texts = [item.input for items in dataset.splits.values() for item in items]
    assert len(dataset.labels) == labels
    assert len(set(texts)) == len(texts)
    assert len({item.target for item in dataset.items("train")}) > 0.9 * labels


def test_a_set_from_the_hub_is_read_by_its_columns():
    for split in ("train", "test"):
        rows = [{"text": f"{split} {number}", "label": number % 5} for number in range(40)]
        write_lines(f"reviews/{split}.jsonl", rows)
    settings = ["data=amazon_reviews", f"data.sets.amazon_reviews.id={Path('reviews').absolute()}"]
    [dataset] = experiment_of(*settings).data.sampled
    assert {(item.input, item.target) for item in dataset.items("test")} >= {("test 0", "1"), ("test 9", "5")}
