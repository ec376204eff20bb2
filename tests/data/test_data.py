"""Users' files, the published sets and their graders."""

import json
import random
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from support import experiment_of, mirror

from metaharness.errors import UserError
from metaharness.grading.rules import GRADERS
from metaharness.harness import read_answer

ROWS = [(f"café, table {n}", ["007", "NA", "None"][n % 3]) for n in range(30)]
CLEAN = "input,target\n" + "".join(f'"{text}",{label}\n' for text, label in ROWS)


def load(*overrides):
    return experiment_of(*overrides).data.sampled


def read(content, name="data.csv", *overrides):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    [dataset] = load("data=file", f"data.path={name}", *overrides)
    return {split: sorted((item.input, item.target) for item in items) for split, items in dataset.splits.items()}


def test_a_clean_file_is_split_whole_and_its_labels_stay_text():
    splits = read(CLEAN)
    assert {split: len(rows) for split, rows in splits.items()} == {"train": 15, "search": 6, "test": 9}
    assert sorted(row for rows in splits.values() for row in rows) == sorted(ROWS)
    assert Counter(label for _, label in splits["search"]) == {"007": 2, "NA": 2, "None": 2}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("semicolons.csv", "input;target\n" + "".join(f"{text};{label}\n" for text, label in ROWS)),
        ("tabs.tsv", "input\ttarget\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS)),
        ("titled.csv", "Tickets, March\n\n" + CLEAN.replace("\n", "\n,\n")),
        ("names.CSV", CLEAN.replace("input,target", " Text , Label")),
        ("spaces.csv", CLEAN.replace(",NA", ", NA ").replace("None", "none", 1)),
        ("sorted.csv", "input,target\n" + "".join(f'"{a}",{b}\n' for a, b in sorted(ROWS, key=lambda row: row[1]))),
        ("decomposed.csv", unicodedata.normalize("NFD", CLEAN).replace(",NA", ",NA.", 1)),
        ("lines.jsonl", "".join(json.dumps({"input": a, "target": b}) + "\r\n\r\n" for a, b in ROWS)),
        ("list.json", json.dumps([{"input": a, "target": b} for a, b in ROWS], indent=2)),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, content):
    assert read(content, name) == read(CLEAN)


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.csv", CLEAN.encode("cp1252"), "data.encoding"),
        ("a.csv", CLEAN.encode("utf-16-le"), "data.encoding"),
        ("a.csv", CLEAN + '"never closed,NA\n', "line 32"),
        ("a.csv", CLEAN + "one, two,NA\n", "line 32 has more cells"),
        ("a.csv", "text,question,target\na,b,c\n", "several columns"),
        ("a.csv", "input,target\n", "no rows"),
        ("a.jsonl", '{"input": "a", "target": "b"}\n{"input": \n', "line 2"),
        ("a.docx", "", "save it as"),
    ],
)
def test_an_ambiguous_file_gets_a_message(name, content, told):
    with pytest.raises(UserError, match=told):
        read(content, name)


def test_quotes_in_a_tsv_do_not_join_its_rows():
    rows = [('"great film', "pos"), ("bad one", "neg"), ('it is 5"', "neg"), ('"so" so', "neg")]
    splits = read("input\ttarget\n" + "".join(f"{a}\t{b}\n" for a, b in rows) + '"a ""b"""\tpos\n', "a.tsv")
    assert sorted(row for found in splits.values() for row in found) == sorted([*rows, ('a "b"', "pos")])


@pytest.mark.parametrize(
    ("reply", "labels", "answer"),
    [
        ("<think>Not red, I think.</think> Blue", ["red", "blue"], "blue"),
        ("<think>\nhmm\n</think>\nCCO.CC", [], "CCO.CC"),
        ("<think>It may be red", ["red"], ""),
        ("This is a clear case of B", "ABCD", "B"),
        ("b.", "ABCD", "B"),
        ("-1", "01", "-1"),
        ("```\nDear Sir,\n\nwe are sorry.\n```", [], "Dear Sir,\n\nwe are sorry."),
        ("**Answer:** 1.", "01", "1"),
    ],
)
def test_read_answer(reply, labels, answer):
    assert read_answer(reply, labels) == answer


def test_a_named_encoding_is_used():
    assert read(CLEAN.encode("cp1252"), "a.csv", "data.encoding=cp1252") == read(CLEAN)


@pytest.mark.parametrize("seed", range(5))
def test_equal_texts_stay_in_one_split(seed):
    chance = random.Random(seed)
    rows = [f"{chance.choice(['Text', 'text '])} {chance.randrange(40)},{chance.choice('abc')}\n" for _ in range(99)]
    splits = read("input,target\n" + "".join(rows), "a.csv", f"seed={seed}")
    numbers = [{text.split()[1] for text, _ in found} for found in splits.values()]
    assert sum(map(len, numbers)) == len(set.union(*numbers))
    assert sum(map(len, splits.values())) == 99


def test_the_starter_set_is_large_marked_and_can_be_sampled():
    [whole], [sample] = load("data.sample=null"), load("data.sample={search:30,test:60}")
    assert (len(whole.labels), sum(map(len, whole.splits.values()))) == (14, 448)
    assert (len(sample.items("search")), len(sample.items("test"))) == (30, 60)
    assert set(Counter(item.target for item in sample.items("search")).values()) <= {2, 3}
    assert "model-written" in sample.notes[0]
    assert "stratified sample" in sample.notes[1]


def test_the_paper_s_sets_have_its_splits(monkeypatch):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    sets = {dataset.name: dataset for dataset in load("data=paper", "model=anthropic")}
    sizes = {name: [len(each.items(s)) for s in ("train", "search", "test")] for name, each in sets.items()}
    assert sizes == {"uspto": [50, 30, 100], "symptom2disease": [200, 50, 212], "lawbench": [200, 50, 100]}
    assert {name: len(each.labels) for name, each in sets.items()} == {"uspto": 0, "symptom2disease": 22, "lawbench": 0}
    targets = [item.target for items in sets["lawbench"].splits.values() for item in items]
    assert len(set().union(*map(GRADERS["charges"], targets))) == 172
    assert [each.name for each in load("data=[uspto,lawbench]")] == ["uspto", "lawbench"]


@pytest.mark.parametrize(
    ("grader", "answer", "target", "correct"),
    [
        ("label", " Common  Cold.", "common cold", True),
        ("label", "not common cold", "common cold", False),
        ("charges", "[罪名]乙；甲<eoa>", "甲;乙", True),
        ("charges", "甲;乙", "甲、乙", False),
        ("charges", "甲", "甲;乙", False),
        ("reactants", "CO.CCN", "CCN.CO", True),
        ("reactants", "C1CCCCC1", "c1ccccc1", False),
        ("reactants_any_case", "C1CCCCC1", "c1ccccc1", True),
    ],
)
def test_graders(grader, answer, target, correct):
    assert (GRADERS[grader](answer) == GRADERS[grader](target)) == correct
