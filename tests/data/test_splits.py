"""Examples are divided into splits that share no text, and that hold each label in about its share."""

import random
from collections import Counter

import pytest
from data_files import read_splits
from hypothesis import given
from hypothesis import strategies as st
from scripted import text_of
from strategies import seeded
from support import write_lines

from metaharness.data import splits
from metaharness.data.dataset import Dataset, Item

# Each text comes in three spellings, which count as equal.
spellings = st.sampled_from(["text {}", "Text  {}.", " TEXT {} "])
texts = st.builds(str.format, spellings, st.integers(0, 40))
row_lists = st.lists(st.tuples(texts, st.sampled_from("abc")), max_size=60)


def items_of(rows):
    return [Item(f"{index:04}", text, label) for index, (text, label) in enumerate(rows)]


@pytest.mark.fast
@seeded
@given(rows=row_lists, seed=st.integers(0, 9), rng=st.randoms())
def test_a_split_holds_each_row_once_keeps_equal_texts_together_and_ignores_the_order(rows, seed, rng):
    def placements_of(rows):
        """Split the rows, and return each pair of a text and the name of a split that holds it."""
        items_by_split = splits.split(items_of(rows), seed)
        split_rows = [(item.input, item.target) for items in items_by_split.values() for item in items]
        assert Counter(split_rows) == Counter(rows)
        return {(splits.normalise(item.input), name) for name, items in items_by_split.items() for item in items}

    placements = placements_of(rows)
    distinct_texts = {text for text, _ in placements}
    assert len(placements) == len(distinct_texts)
    shuffled = rng.sample(rows, len(rows))
    assert placements_of(shuffled) == placements


@pytest.mark.fast
@seeded
@given(label_sizes=st.lists(st.integers(1, 60), min_size=1, max_size=5), seed=st.integers(0, 9))
def test_a_split_holds_each_label_in_about_its_share(label_sizes, seed):
    rows = [(f"{label} {number}", str(label)) for label, size in enumerate(label_sizes) for number in range(size)]
    for items in splits.split(items_of(rows), seed).values():
        counts = Counter(item.target for item in items)
        for label, size in enumerate(label_sizes):
            share = size / len(rows)
            assert abs(counts[str(label)] - share * len(items)) <= 1 + share * len(label_sizes)


@pytest.mark.fast
@pytest.mark.parametrize("seed", range(5))
def test_equal_texts_in_a_file_stay_in_one_split(seed):
    rng = random.Random(seed)
    lines = [f"{rng.choice(['Text', 'text '])} {rng.randrange(40)},{rng.choice('abc')}\n" for _ in range(99)]
    rows_by_split = read_splits("input,target\n" + "".join(lines), "a.csv", f"seed={seed}")
    numbers_by_split = [{text.split()[1] for text, _ in rows} for rows in rows_by_split.values()]
    assert sum(len(numbers) for numbers in numbers_by_split) == len(set.union(*numbers_by_split))
    assert sum(len(rows) for rows in rows_by_split.values()) == 99


@pytest.mark.fast
def test_a_large_file_keeps_a_select_split():
    rows_by_split = read_splits("input,target\n" + "".join(f"text {number},{number % 5}\n" for number in range(500)))
    sizes = {split: len(rows) for split, rows in rows_by_split.items()}
    assert sizes == {"search": 100, "select": 60, "test": 150, "train": 190}


@pytest.mark.fast
@pytest.mark.parametrize("split", ["search", "select", "test"])
def test_a_training_text_that_is_in_another_split_is_found_and_removed(split):
    train = items_of([("ticket 1", "red"), ("TICKET  2.", "blue")])
    dataset = Dataset("tickets", {"train": train, split: items_of([("ticket 2", "blue")])})
    assert splits.overlaps(dataset) == [f"Warning: 1 of 1 {split} texts are also in train."]
    assert [item.input for item in splits.without_leaks(dataset).items("train")] == ["ticket 1"]


def search_with_a_test_text_in_training(user, *settings):
    write_lines("tickets/train.jsonl", [{"input": text, "target": "red"} for text in ("ticket 3", "TICKET 9000")])
    return user.search("seeds=[few_shot_all]", *settings)


def test_a_search_does_not_learn_from_a_text_that_is_in_another_split(user):
    search = search_with_a_test_text_in_training(user, "data.exact_splits=False")
    assert "TICKET" not in text_of(user.server.requests[0])
    assert "Removed 1 training" in search.err
    assert "1 of 12 test texts are also in train" not in search.err


def test_exact_splits_keep_a_text_that_is_in_another_split_with_a_warning(user):
    search = search_with_a_test_text_in_training(user, "data.exact_splits=True")
    assert "TICKET" in text_of(user.server.requests[0])
    assert "Removed 1 training" not in search.err
    assert "1 of 12 test texts are also in train" in search.err
