"""Inputs and targets that are JSON values: in files, in the shipped seeds, in traces, in the audit and in exports."""

import base64
import csv
import json
import shutil
from pathlib import Path

import pytest
from scripted import COLOURS, text_of
from support import events, experiment_of, harness, read_lines, write_lines

import metaharness
from metaharness.data.dataset import Dataset, Item
from metaharness.errors import UserError
from metaharness.runs.harness_files import HarnessFiles
from metaharness.search.audit import Audit

ROWS = [
    {"question": f"ticket {n}", "documents": [f"it is {COLOURS[n % 3]}", "noise"], "colour": COLOURS[n % 3], "n": n}
    for n in range(30)
]
STRUCTURED = ["data=file", "data.path=rows.jsonl", "data.input=[question,documents]", "data.target=[colour,n]"]


def items_of(*settings):
    [dataset] = experiment_of("data=file", "model=gpt-5.4", *settings).data.sampled
    return sorted((item for items in dataset.splits.values() for item in items), key=lambda item: item.id), dataset


def extracting_model(body):
    last_example = text_of(body).rpartition("question: ")[2]
    words = last_example.split()
    if "ticket" not in words:
        return "Nothing."
    number = int(words[1])
    return f'Here: ```json\n{{"colour": "{COLOURS[number % 3]}", "n": {number}}}\n```'


@pytest.mark.fast
def test_a_list_of_columns_gives_a_dict_with_the_file_s_own_values():
    write_lines("rows.jsonl", ROWS)
    items, dataset = items_of(*STRUCTURED)
    assert items[1].input_value == {"question": "ticket 1", "documents": ["it is green", "noise"]}
    assert items[1].target_value == {"colour": "green", "n": 1}
    assert dataset.grader == "json"


@pytest.mark.fast
def test_cells_stay_text_unless_structure_is_asked_for():
    write_lines("rows.jsonl", [{"input": {"a": [n]}, "target": 41 + n % 2} for n in range(9)])
    [first, *_], _ = items_of("data.path=rows.jsonl")
    assert first.input_value == '{"a": [0]}'
    assert first.target_value == "41"
    [first, *_], _ = items_of("data.path=rows.jsonl", "data.structured=true")
    assert first.input_value == {"a": [0]}
    assert first.target_value == 41


@pytest.mark.fast
def test_csv_cells_in_a_dict_are_text_and_json_in_them_is_parsed_on_request():
    Path("rows.csv").write_text("My Question,docs,label\n" + "".join(f'{n},"[""x""]",a\n' for n in range(9)))
    settings = ["data.path=rows.csv", "data.input=[my question, docs]"]
    assert items_of(*settings)[0][0].input_value == {"my question": "0", "docs": '["x"]'}
    assert items_of(*settings, "data.structured=true")[0][0].input_value == {"my question": "0", "docs": ["x"]}


@pytest.mark.fast
def test_unused_columns_are_named():
    write_lines("rows.jsonl", ROWS)
    _, dataset = items_of("data.path=rows.jsonl", "data.target=colour")
    assert "not used: 'documents', 'n'" in dataset.notes[0]
    assert "data.input=[question,documents]" in dataset.notes[0]


@pytest.mark.fast
def test_logged_traffic_is_read_up_to_the_last_assistant_turn():
    def log(n):
        roles = ["system", "user", "assistant", "user", "assistant", "user"]
        return [{"role": role, "content": f"{n} {position}"} for position, role in enumerate(roles)]

    write_lines("log.jsonl", [{"model": "m", "messages": log(n)} for n in range(9)] + [{"messages": log(9)[:2]}])
    items, dataset = items_of("data.path=log.jsonl")
    assert items[0].input_value == log(0)[:4]
    assert items[0].target_value == "0 4"
    assert "Left out 1" in dataset.notes[0]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (ROWS, ["data.input=[question,nope]", "data.target=colour"], "has no column 'nope': set data.input to"),
        (ROWS, [*STRUCTURED, "data.grader=numeric"], "is a JSON object"),
        (
            [{"input": "a", "target": {"b": 1}}, {"input": "c", "target": [1]}] * 3,
            ["data.structured=true", "data.grader=json"],
            "no JSON",
        ),
        ([{"messages": "hello"}], [], "line 1 holds no conversation"),
        ([{"input": "a"}], [], "has no column 'target'"),
    ],
)
def test_a_wrong_shape_is_refused_with_its_cause(rows, settings, cause):
    write_lines("rows.jsonl", rows)
    with pytest.raises(UserError, match=cause):
        items_of("data.path=rows.jsonl", *settings)


@pytest.mark.fast
def test_few_shot_shows_no_example_that_has_no_target(user):
    write_lines("rows.jsonl", [{"input": f"question {number}"} for number in range(20)])
    user.server.script = lambda body: "Verdict: correct"
    judge = [word.replace("model", "task.judge", 1) for word in user.model]
    result = user(
        "eval", "few_shot_4", "data=file", "data.path=rows.jsonl", *user.model, *judge, "task.rubric=Be kind.", "--json"
    ).json
    [call] = events(result, "llm", read_lines(Path(result["folder"], "scores.jsonl"))[0]["example"])
    assert call["messages"][0]["content"].count("question") == 1


def test_a_judge_with_a_rubric_needs_no_targets():
    write_lines("rows.jsonl", [{"input": f"question {n}"} for n in range(9)])
    items, _ = items_of("data.path=rows.jsonl", "task.judge=gpt-5.4", "task.rubric=Be kind.")
    assert [item.target_value for item in items] == [None] * 9


@pytest.mark.fast
def test_the_audit_finds_a_table_that_is_keyed_by_one_field():
    questions = [f"how many {thing} does the depot hold" for thing in ("nails", "bolts", "screws")]
    items = [Item.of(str(n), {"q": q, "docs": ["stock\nlist"]}, {"count": 70 + n}) for n, q in enumerate(questions)]
    audit = Audit([Dataset("file", {"search": items})])
    table = {question: {"count": 70 + n} for n, question in enumerate(questions)}
    assert "lookup table" in audit.check(HarnessFiles(harness(f"return {table}[input['q']]"))).refusal
    assert audit.check(HarnessFiles(harness("return ctx.llm(input['q'] + 'stock list').text"))).flags == []


def test_every_shipped_harness_takes_structured_examples(user):
    write_lines("rows.jsonl", ROWS)
    user.data = STRUCTURED
    user.server.script = extracting_model
    names = ["zero_shot", "few_shot_2", "few_shot_all", "ace", "mce", "draft_verification", "label_primed"]
    assert user.search(f"seeds=[{','.join(names)},nearest_neighbour]").code == 0
    top = user.top()
    assert {name: top[name]["score"] for name in names} == dict.fromkeys(names, 1)
    assert top["nearest_neighbour"]["failed"] == 0
    assert isinstance(read_lines("run/experience/train/file.jsonl")[0]["input"], dict)


def test_a_json_answer_is_traced_exported_and_predicted(user):
    write_lines("rows.jsonl", ROWS)
    user.data = STRUCTURED
    solve = "ctx.llm('hi')\nreturn {'colour': input['documents'][0].split()[-1], 'n': -1}"
    Path("mine.py").write_text(harness(solve))
    assert user.search("seeds=[mine.py]").json["best"]["score"] == 0.5
    failure = user("failures", "mine", "--json").json[0]
    assert failure["input"]["documents"][1] == "noise"
    assert failure["answer"]["n"] == -1
    assert user("test").code == 0
    assert user("export", "to=out").code == 0

    with metaharness.load("out") as loaded:
        assert loaded.solve({"question": "", "documents": ["so pink"]}) == {"colour": "pink", "n": -1}
    Path("new.csv").write_text('question,documents\nwhat,"[""so pink""]"\n')
    assert user("predict", "out", "new.csv").code == 0
    [row] = csv.DictReader(Path("new.predictions.csv").read_text("utf-8-sig").splitlines())
    assert json.loads(row["prediction"]) == {"colour": "pink", "n": -1}
    write_lines("new.jsonl", [{"input": {"question": "", "documents": ["so teal"]}}])
    assert user("predict", "out", "new.jsonl", "to=new.out.jsonl").code == 0
    assert read_lines("new.out.jsonl")[0]["prediction"] == {"colour": "teal", "n": -1}


def test_zero_shot_goes_on_with_a_logged_conversation(user):
    def log(n):
        turns = [("system", "Name it."), ("user", f"ticket {n}"), ("assistant", COLOURS[n % 3])]
        return [{"role": role, "content": content} for role, content in turns]

    write_lines("log.jsonl", [{"messages": log(n)} for n in range(20)])
    user.data = ["data=file", "data.path=log.jsonl"]
    user.server.script = lambda body: COLOURS[int(body["messages"][-1]["content"].split()[1]) % 3]
    assert user.search("seeds=[zero_shot]").json["best"]["score"] == 1
    assert user.server.requests[0]["messages"][0] == {"role": "system", "content": "Name it."}


def photos(user):
    """Write a data set of images, each of whose content is its label, and have the model read them."""
    for split, numbers in {"train": range(3), "search": range(3, 6), "test": range(6, 9)}.items():
        write_lines(f"photos/{split}.jsonl", [{"photo": f"{n}.png", "label": COLOURS[n % 3]} for n in numbers])
        for number in numbers:
            Path(f"photos/{number}.png").write_text(COLOURS[number % 3])
    user.data = ["data=file", "data.path=photos", "data.input=[photo]"]

    def read_the_image(body):
        url = body["messages"][-1]["content"][-1]["image_url"]["url"]
        return base64.b64decode(url.removeprefix("data:image/png;base64,")).decode()

    user.server.script = read_the_image


def test_the_model_sees_an_image_and_the_trace_keeps_its_path(user):
    photos(user)
    result = user("eval", "zero_shot", *user.data, *user.model, "--json").json
    assert result["score"] == 1
    assert events(result, "llm")[0]["messages"][0]["content"][1]["image_url"] == {"url": "3.png"}
    assert ".png" not in events(result, "llm")[0]["messages"][0]["content"][0]["text"], (
        "a name may give the answer away"
    )


def test_a_harness_cannot_show_another_example_s_image(user):
    photos(user)
    result = user.eval(harness("return ctx.llm('What?', images=['8.png']).text")).json
    assert result["failed"] == 3
    assert "no image of this input" in result["commonest_error"]


def test_an_export_keeps_the_training_images(user):
    photos(user)
    Path("mine.py").write_text(harness("return ctx.llm('What?', images=['1.png']).text"))
    assert user.search("seeds=[mine.py]").code == 0
    assert user("export", "to=out").code == 0
    shutil.rmtree("photos")
    with metaharness.load("out") as loaded:
        assert loaded.solve({"photo": "none"}) == "green"
