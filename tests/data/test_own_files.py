"""More kinds of file, their limits, and the graders that a file may name."""

import json
import os
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet
from scripted import text_of
from support import config_of, events, harness, write_lines
from test_data import CLEAN, ROWS, load, read

from metaharness.data import sources
from metaharness.errors import UserError

ECHO = harness("return input.partition(': ')[2]")


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in sheet["B"]:
            if cell.value == "007":  # As Excel keeps it when it is typed into a column with that format.
                cell.value, cell.number_format = 7, "000"
    book.save("made.xlsx")
    return Path("made.xlsx").read_bytes()


def test_a_workbook_reads_like_a_clean_file():
    rows = [["Tickets"], [], ["Text ", "Label"], *ROWS[:9], [None, None], *ROWS[9:]]
    assert read(workbook(notes=[["Ask first", "who"]], march=rows), "a.xlsx") == read(CLEAN)
    with pytest.raises(UserError, match=r"data\.sheet to one of 'march', 'april'"):
        read(workbook(march=rows, april=rows[:6]), "a.xlsx")
    assert read(workbook(march=rows, april=rows[:6]), "a.xlsx", "data.sheet=march") == read(CLEAN)


def test_parquet_reads_like_a_clean_file_and_whole_numbers_stay_whole():
    parquet.write_table(pyarrow.table({"Text": [a for a, _ in ROWS], "label": [b for _, b in ROWS]}), "a.parquet")
    assert read(Path("a.parquet").read_bytes(), "a.parquet") == read(CLEAN)
    parquet.write_table(
        pyarrow.table({"text": list("abcde"), "label": [1.0, 2.0, 1.0, 2.0, float("nan")]}), "a.parquet"
    )
    assert load("data=file", "data.path=a.parquet")[0].labels == ["1", "2"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_file_that_is_not_what_it_says_gets_a_message(name):
    with pytest.raises(UserError, match="cannot be read as"):
        read(CLEAN, name)


def test_a_hub_id_takes_its_labels_names_from_its_features(tmp_path):
    import datasets

    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["007", "NA", "None"]))
    rows = {"text": [text for text, _ in ROWS], "label": [at % 3 for at in range(30)]}
    datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / "hub/train.parquet")
    [dataset] = load("data=file", f"data.path=hf:{tmp_path}/hub")
    assert {split: sorted((i.input, i.target) for i in items) for split, items in dataset.splits.items()} == read(CLEAN)
    assert config_of("data=file", "data.path=owner/name").values["data"]["path"] == "hf:owner/name"


def test_the_limits_are_told(monkeypatch):
    with pytest.raises(UserError, match="line 32 is over the limit of 1,000,000 characters"):
        read(CLEAN + "x" * 1_000_001 + ",NA\n")
    os.truncate("data.csv", 501 << 20)
    with pytest.raises(UserError, match="over the limit of 500 MB"):
        load("data=file", "data.path=data.csv")
    monkeypatch.setattr(sources, "MAX_ROWS", 29)
    with pytest.raises(UserError, match="over the limit of 29 rows"):
        read(CLEAN)


def test_a_large_file_keeps_a_select_split():
    splits = read("input,target\n" + "".join(f"text {n},{n % 5}\n" for n in range(500)))
    assert {name: len(rows) for name, rows in splits.items()} == {
        "search": 100,
        "select": 60,
        "test": 150,
        "train": 190,
    }


@pytest.mark.parametrize(
    ("grader", "cases"),
    [
        ("exact", [("Paris ", "Paris", 1), ("paris", "Paris", 0)]),
        ("label_set", [("b; A", "a;b", 1), ("a", "a;b", 0), ("b;a", "['a', 'b']", 1)]),
        ("numeric", [("It is $1,250.00.", "1250", 1), ("3/4", ".75", 1), ("-5", "5", 0), ("none", "0", 0)]),
        ("math", [(r"So \boxed{\frac{2}{\sqrt2}}", r"\sqrt{2}", 1), (r"\boxed{3}", "4", 0)]),
        ("json", [('```json {"B": 2.0, "a": "X ", "c": 1}```', '{"a": "x", "b": 2}', 1), ("{", '{"a": 1}', 0)]),
        ("json", [('{"zip": 7, "city": "Graz"}', '{"zip": "007", "city": "Graz"}', 0.5)]),
    ],
)
def test_a_grader_by_name(user, grader, cases):
    write_lines("tickets/search.jsonl", ({"input": f"{at}: {a}", "target": b} for at, (a, b, _) in enumerate(cases)))
    result = user.eval(ECHO, f"data.grader={grader}").json
    assert [events(result, "result", f"{at:04}")[0]["score"] for at in range(1, len(cases) + 1)] == [
        c[2] for c in cases
    ]


def test_targets_that_a_grader_cannot_read_are_named(user):
    assert "cannot read 27 target(s), such as 'red'" in user.search("data.grader=numeric").mistake
    assert "task.judge" in user.search("data.grader=judge").mistake


def test_a_judge_grades_by_the_rubric_at_its_own_cost(user):
    user.server.script = lambda body: f"Verdict: {'correct' if 'ticket 6000' in text_of(body) else 'incorrect'}"
    judge = [setting.replace("model", "task.judge", 1) for setting in user.model]
    result = user.eval(harness("return 'crimson'"), "data.grader=judge", "task.rubric=Shades count, too.", *judge).json
    assert (result["score"], result["calls"]) == (pytest.approx(1 / 6), 0)
    assert all("Shades count, too." in json.dumps(body) for body in user.server.requests)


@pytest.mark.parametrize(("grader", "target", "told"), [("numeric", "3,5", "a point"), ("label_set", "a, b", "with ;")])
def test_a_target_that_would_be_misread_is_refused(grader, target, told):
    with pytest.raises(UserError, match=told):
        read("input;target\n" + "".join(f"{n};{target}\n" for n in range(9)), "a.csv", f"data.grader={grader}")


def test_numbers_are_read_as_they_show():
    book = openpyxl.Workbook()
    for row in [("input", "target"), ("a", 0.15), ("b", 1.1), ("c", 1.26), ("d", "#N/A")]:
        book.active.append(row)
    for cell, form in {"B2": "0%", "B3": "0.00", "B4": "0.0"}.items():
        book.active[cell].number_format = form
    book.save("a.xlsx")
    columns = {"input": ["a"], "target": pyarrow.array([0.1], "float32"), "image": [b"\xff"]}
    parquet.write_table(pyarrow.table(columns), "a.parquet")
    Path("a.jsonl").write_text('{"input": "a", "target": {"n": 2}}\n{"input": "b", "target": 1.10}')
    found = [
        sources.read_items(Path(f"a.{kind}"), sources.DEFAULT_COLUMNS, "utf-8")[0]
        for kind in ("xlsx", "parquet", "jsonl")
    ]
    assert [[item.target for item in items] for items in found] == [
        ["15%", "1.10", "1.26"],
        ["0.1"],
        ['{"n": 2}', "1.10"],
    ]
