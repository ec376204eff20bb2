"""A file is read as it was meant, or refused with the line at fault. It is never misread in silence."""

import csv
import json
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet
from support import experiment_of, harness, write_lines

from metaharness.errors import UserError

ROWS = [(f"ticket {number}", ["red", "green"][number % 2]) for number in range(20)]
TEXTS = [text for text, _ in ROWS]
LABELS = [label for _, label in ROWS]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def examples_in(file, *settings):
    [dataset] = experiment_of("data=file", f"data.path={file}", "model=gpt-5.4", *settings).data.sampled
    return sorted((item.input, item.target) for items in dataset.splits.values() for item in items)


@pytest.mark.fast
@pytest.mark.parametrize(
    "document",
    [
        {"text": dict(enumerate(TEXTS)), "label": dict(enumerate(LABELS))},
        {"text": TEXTS, "label": LABELS},
        {"name": "v1", "text": TEXTS, "label": LABELS},
        dict(enumerate(RECORDS)),
        {"columns": ["text", "label"], "index": list(range(20)), "data": ROWS},
        {"schema": {"fields": []}, "data": RECORDS},
    ],
    ids=["columns", "lists", "named", "index", "split", "table"],
)
def test_a_table_that_is_one_json_object(document):
    for indent in (None, 2):
        Path("a.json").write_text(json.dumps(document, indent=indent))
        assert examples_in("a.json") == sorted(ROWS)


def csv_with(line_4, header="text,label", suffix=""):
    lines = [header, *(f"{text},{label}{suffix}" for text, label in ROWS)]
    lines.insert(3, line_4)
    Path("a.csv").write_text("\n".join(lines) + "\n")
    return "a.csv"


@pytest.mark.fast
@pytest.mark.parametrize(
    ("line", "header", "suffix"),
    [
        ("Hello, world,red", "text,label", ""),
        ("Hello, world,red,", "text,label,notes", ","),
        ("Hello,world,red,", "text,label,notes", ","),
        ("Hello, world,red", "text,label,notes", ""),
        ("Hello, world", "text,label", ""),
        ("The cost?,1,250", "text,label,notes", ""),
        ('"Hello,red', "text,label", ""),
        ('"Hello,red\nsome more,green\na screen of 15",red', "text,label", ""),
    ],
)
def test_a_missing_quote_is_named_by_its_line(line, header, suffix):
    with pytest.raises(UserError, match="line 4"):
        examples_in(csv_with(line, header, suffix))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("line", "example"),
    [
        ("Hello, red", ("Hello", "red")),
        ("Hello,red,", ("Hello", "red")),
        ('"Hi Ann,\nthanks, Bob",red', ("Hi Ann,\nthanks, Bob", "red")),
        ("Hello,blue", ("Hello", "blue")),
    ],
)
def test_an_untidy_row_that_is_clear_is_read(line, example):
    assert examples_in(csv_with(line)) == sorted([*ROWS, example])


@pytest.mark.fast
def test_a_rare_label_beside_a_column_of_other_labels_is_read():
    assert ("Hello", "blue") in examples_in(csv_with("Hello,blue,red", "text,label,guess", ",red"))


def test_a_list_of_accepted_numbers_in_a_csv_file(user):
    Path("a.csv").write_text("text,answer\n" + "".join(f'sum {number},"[7, 99]"\n' for number in range(20)))
    assert user.eval(harness("return '7'"), "data.path=a.csv", "data.grader=numeric").json["score"] == 1


@pytest.mark.fast
def test_parquet_labels_get_the_names_in_their_metadata():
    features = {"label": {"_type": "ClassLabel", "names": ["red", "green"]}}
    table = pyarrow.table({"text": TEXTS, "label": [number % 2 for number in range(20)]})
    parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), "a.parquet"
    )
    assert examples_in("a.parquet") == sorted(ROWS)


@pytest.mark.fast
@pytest.mark.parametrize("label", ["red\u200b", "\ufeffr\u00aded", "\u200ered\u200d"])
def test_an_invisible_character_makes_no_other_label(label):
    assert examples_in(csv_with(f"Hello,{label}")) == sorted([*ROWS, ("Hello", "red")])


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_a_list_of_accepted_answers(user, form):
    rows = [{"text": f"city {number}", "answer": ["NYC", "New York"]} for number in range(20)]
    if form == "jsonl":
        write_lines("a.jsonl", rows)
    else:
        Path("a.csv").write_text("text,answer\n" + "".join(f'{row["text"]},"{row["answer"]}"\n' for row in rows))
    says_the_second = harness("return 'New York'")
    assert "data.grader=label_set" in user.eval(says_the_second, f"data.path=a.{form}").mistake
    assert user.eval(says_the_second, f"data.path=a.{form}", "data.grader=exact").json["score"] == 1
    assert user.eval(says_the_second, f"data.path=a.{form}", "data.grader=label_set").json["score"] == 0


def predicted(user, content, *settings):
    Path("formula.py").write_text(harness("ctx.llm(input)\nreturn '=1+1'"))
    assert user.search("seeds=[formula.py]").code == 0
    assert user("export", "to=winner").code == 0
    Path("new.csv").write_text(content)
    done = user("predict", "winner", "new.csv", *settings)
    if done.code:
        return done.mistake
    with open("new.predictions.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_text_that_names_a_column_is_not_taken_for_the_header(user):
    rows = predicted(user, "text\nfirst\nSMS, text, or email all fail\ntext\nlast\n")
    assert [row[0] for row in rows] == ["text", "first", "SMS, text, or email all fail", "text", "last"]


def test_nor_where_most_texts_hold_commas(user):
    texts = ["SMS, text, or email all fail", "hi, there", "well, no"]
    assert [row[0] for row in predicted(user, "\n".join(["text", *texts]))] == ["text", *texts]


def test_nor_where_the_real_header_has_an_unknown_name(user):
    assert "set data.input to one of 'message'" in predicted(user, "message\nfirst\nSMS, text, or email\nlast\n")


def test_the_user_s_own_cells_come_back_as_they_were(user):
    rows = predicted(user, "text,+phone,sum\n  first ,+49 30 1234,-5 EUR\n,,\n\ncafe\u0301,=A1,@x\n")
    assert rows == [
        ["text", "+phone", "sum", "prediction"],
        ["  first ", "+49 30 1234", "-5 EUR", "'=1+1"],
        ["", "", "", ""],
        ["", "", "", ""],
        ["cafe\u0301", "=A1", "@x", "'=1+1"],
    ]
