"""A user's data is read from the kinds of file that people save, and an unclear file gets a message."""

import json
import os
import unicodedata
from collections import Counter
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from data_files import CLEAN_CSV, ROWS, load_datasets, read_splits
from pyarrow import parquet

from metaharness.data import sources
from metaharness.errors import UserError

pytestmark = pytest.mark.fast

RECORDS = [{"input": text, "target": label} for text, label in ROWS]
ROWS_BY_LABEL = sorted(ROWS, key=lambda row: row[1])
# Each of these files holds the same rows as the clean one.
UNTIDY_FILES = {
    "bom.csv": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "semicolons.csv": "input;target\n" + "".join(f"{text};{label}\n" for text, label in ROWS),
    "tabs.tsv": "input\ttarget\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS),
    "titled.csv": "Tickets, March\n\n" + CLEAN_CSV.replace("\n", "\n,\n"),
    "names.CSV": CLEAN_CSV.replace("input,target", " Text , Label"),
    "spaces.csv": CLEAN_CSV.replace(",NA", ", NA ").replace("None", "none", 1),
    "sorted.csv": "input,target\n" + "".join(f'"{text}",{label}\n' for text, label in ROWS_BY_LABEL),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN_CSV).replace(",NA", ",NA.", 1),
    "lines.jsonl": "".join(json.dumps(record) + "\r\n\r\n" for record in RECORDS),
    "list.json": json.dumps(RECORDS, indent=2),
}


def all_rows(splits):
    return sorted(row for rows in splits.values() for row in rows)


def targets_in(name):
    items, _note = sources.read_items(Path(name), sources.DEFAULT_COLUMNS, "utf-8")
    return [item.target for item in items]


def workbook(**rows_by_sheet):
    """Return the bytes of an Excel file with these worksheets."""
    book = openpyxl.Workbook()
    for name, rows in rows_by_sheet.items():
        worksheet = book.create_sheet(name)
        for row in rows:
            worksheet.append(row)
        for cell in worksheet["B"]:
            if cell.value == "007":  # Excel keeps it as a number, with a format that shows the zeros.
                cell.value = 7
                cell.number_format = "000"
    book.save("made.xlsx")
    return Path("made.xlsx").read_bytes()


def test_a_clean_file_is_split_whole_and_its_labels_stay_text():
    splits = read_splits(CLEAN_CSV)
    assert {split: len(rows) for split, rows in splits.items()} == {"train": 15, "search": 6, "test": 9}
    assert all_rows(splits) == sorted(ROWS)
    assert Counter(label for _, label in splits["search"]) == {"007": 2, "NA": 2, "None": 2}


@pytest.mark.parametrize("name", UNTIDY_FILES)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name):
    assert read_splits(UNTIDY_FILES[name], name) == read_splits(CLEAN_CSV)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        pytest.param("a.csv", CLEAN_CSV.encode("cp1252"), "data.encoding", id="cp1252"),
        pytest.param("a.csv", CLEAN_CSV.encode("utf-16-le"), "data.encoding", id="utf-16"),
        pytest.param("a.csv", CLEAN_CSV + '"never closed,NA\n', "line 32", id="open quote"),
        pytest.param("a.csv", CLEAN_CSV + "one, two,NA\n", "line 32 has more cells", id="extra cell"),
        pytest.param("a.csv", "text,question,target\na,b,c\n", "several columns", id="two inputs"),
        pytest.param("a.csv", "input,target\n", "no rows", id="no rows"),
        pytest.param("a.jsonl", '{"input": "a", "target": "b"}\n{"input": \n', "line 2", id="broken json"),
        pytest.param("a.docx", "", "save it as", id="unknown kind"),
    ],
)
def test_an_ambiguous_file_gets_a_message(name, content, message):
    with pytest.raises(UserError, match=message):
        read_splits(content, name)


def test_quotes_in_a_tsv_do_not_join_its_rows():
    rows = [('"great film', "pos"), ("bad one", "neg"), ('it is 5"', "neg"), ('"so" so', "neg")]
    lines = [f"{text}\t{label}\n" for text, label in rows]
    properly_quoted_line = '"a ""b"""\tpos\n'
    splits = read_splits("input\ttarget\n" + "".join(lines) + properly_quoted_line, "a.tsv")
    assert all_rows(splits) == sorted([*rows, ('a "b"', "pos")])


def test_a_named_encoding_is_used():
    assert read_splits(CLEAN_CSV.encode("cp1252"), "a.csv", "data.encoding=cp1252") == read_splits(CLEAN_CSV)


def test_a_workbook_reads_like_a_clean_file():
    rows = [["Tickets"], [], ["Text ", "Label"], *ROWS[:9], [None, None], *ROWS[9:]]
    one_table = workbook(notes=[["Ask first", "who"]], march=rows)
    assert read_splits(one_table, "a.xlsx") == read_splits(CLEAN_CSV)

    two_tables = workbook(march=rows, april=rows[:6])
    with pytest.raises(UserError, match=r"data\.sheet to one of 'march', 'april'"):
        read_splits(two_tables, "a.xlsx")
    assert read_splits(two_tables, "a.xlsx", "data.sheet=march") == read_splits(CLEAN_CSV)


def test_parquet_reads_like_a_clean_file():
    columns = {"Text": [text for text, _ in ROWS], "label": [label for _, label in ROWS]}
    parquet.write_table(pyarrow.table(columns), "a.parquet")
    assert read_splits(Path("a.parquet").read_bytes(), "a.parquet") == read_splits(CLEAN_CSV)


def test_whole_numbers_in_a_column_of_floats_stay_whole():
    columns = {"text": list("abcde"), "label": [1.0, 2.0, 1.0, 2.0, float("nan")]}
    parquet.write_table(pyarrow.table(columns), "a.parquet")
    [dataset] = load_datasets("data=file", "data.path=a.parquet")
    assert dataset.labels == ["1", "2"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_file_that_is_not_what_its_name_says_gets_a_message(name):
    with pytest.raises(UserError, match="cannot be read as"):
        read_splits(CLEAN_CSV, name)


def test_a_file_over_a_limit_gets_a_message_that_names_the_limit(monkeypatch):
    with pytest.raises(UserError, match="line 32 is over the limit of 1,000,000 characters"):
        read_splits(CLEAN_CSV + "x" * 1_000_001 + ",NA\n")

    os.truncate("data.csv", 501 * 2**20)
    with pytest.raises(UserError, match="over the limit of 500 MB"):
        load_datasets("data=file", "data.path=data.csv")

    monkeypatch.setattr("metaharness.data.rows.MAX_ROWS", 29)
    with pytest.raises(UserError, match="over the limit of 29 rows"):
        read_splits(CLEAN_CSV)


def test_numbers_in_a_workbook_are_read_as_they_show():
    book = openpyxl.Workbook()
    for row in [("input", "target"), ("a", 0.15), ("b", 1.1), ("c", 1.26), ("d", "#N/A")]:
        book.active.append(row)
    for address, number_format in {"B2": "0%", "B3": "0.00", "B4": "0.0"}.items():
        book.active[address].number_format = number_format
    book.save("a.xlsx")
    assert targets_in("a.xlsx") == ["15%", "1.10", "1.26"]


def test_a_float32_in_parquet_gains_no_digits():
    columns = {"input": ["a"], "target": pyarrow.array([0.1], "float32"), "image": [b"\xff"]}
    parquet.write_table(pyarrow.table(columns), "a.parquet")
    assert targets_in("a.parquet") == ["0.1"]


def test_numbers_in_json_are_read_as_they_are_written():
    Path("a.jsonl").write_text('{"input": "a", "target": {"n": 2}}\n{"input": "b", "target": 1.10}')
    assert targets_in("a.jsonl") == ['{"n": 2}', "1.10"]
