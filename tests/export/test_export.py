"""An exported harness answers as it did in the held-out test, from Python and through `metaharness predict`."""

import csv
import json
import shutil
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from scripted import Server, text_of
from support import harness, read_lines, wait_until

import metaharness

# It learns notes from the model and puts them in its prompt. It fails on the input "boom".
LEARNER = harness(
    """
    assert input != 'boom'
    notes = getattr(self, 'notes', '')
    return ctx.llm(f'{notes} {input}').text
    """,
    learn="self.notes = getattr(self, 'notes', '') + ctx.llm(f'study {examples[0].score}').text",
)


class Trial(NamedTuple):
    messages: list
    answer: str


@pytest.fixture
def protocol():
    return "offline"


@pytest.fixture
def exported(user, protocol):
    """Export a tested harness to `shipped/`, and delete its run, data and cache. Return each test input's trial."""
    Path("learner.py").write_text(LEARNER)
    assert user.search("seeds=[learner.py]", f"task.protocol={protocol}").code == 0
    assert user("test").code == 0
    calls_before = len(user.server.requests)
    assert user("export", "to=shipped").code == 0
    assert len(user.server.requests) == calls_before

    trials = {}
    for path in Path("run/private/test").glob("*/traces/file/0*"):
        input_event, model_call, *_, result = read_lines(path)
        trials[input_event["text"]] = Trial(model_call["messages"], result["answer"])

    for folder in ("run", "tickets", Path.home() / ".cache"):
        shutil.rmtree(folder)
    user.server.requests.clear()
    return trials


@pytest.mark.parametrize("protocol", ["offline", "online"])
def test_an_export_answers_as_the_test_did_and_pays_for_no_learning(user, exported):
    assert "Held-out score: " in Path("shipped/README.md").read_text()
    with metaharness.load("shipped") as shipped:
        assert shipped.solve_many(exported.keys()) == [trial.answer for trial in exported.values()]
        with pytest.raises(metaharness.HarnessError, match="AssertionError"):
            shipped.solve("boom")
    prompts = sorted(str(body["messages"]) for body in user.server.requests)
    assert prompts == sorted(str(trial.messages) for trial in exported.values())

    with closing(Server(lambda body: "other")) as other_server:
        other_model = {"model.name": "another", "model.base_url": f"{other_server.url}/v1"}
        with metaharness.load("shipped", settings=other_model) as shipped:
            assert shipped.solve("ticket 9000") == "other"
        [request] = other_server.requests
        assert request["model"] == "another"
        assert request["messages"] == exported["ticket 9000"].messages


def test_an_export_that_was_edited_or_is_newer_is_refused(exported):
    Path("shipped/harness.py").write_text(LEARNER.replace("study", "cram"))
    with pytest.raises(metaharness.UserError, match="undo any edit"):
        metaharness.load("shipped")
    Path("shipped/export.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(metaharness.UserError, match="upgrade"):
        metaharness.load("shipped")


def test_a_loaded_harness_outlives_its_worker(exported, tmp_path):
    with metaharness.load("shipped") as shipped:
        [supervisor] = [child for child in psutil.Process().children() if str(tmp_path) in " ".join(child.cmdline())]
        supervisor.terminate()
        wait_until(lambda: not supervisor.is_running())
        assert shipped.solve("ticket 9000") == exported["ticket 9000"].answer


def test_predict_keeps_every_row_and_column_and_resumes(user, exported):
    lines = [f"{number};ticket {number};-{number}\r\n" for number in range(40)]
    lines += ["40;boom;=1+1\r\n", "41;;\r\n", "42;ticket 1;\r\n"]
    Path("new.csv").write_text("\ufeffid;Text;prediction\r\n" + "".join(lines))
    user.server.script = lambda body: "=" + text_of(body).split()[-1]  # A spreadsheet would run this as a formula.
    user.server.delay = 0.1
    with user.start("predict", "shipped", "new.csv", "model.concurrency=2") as process:
        wait_until(lambda: len(user.server.requests) > 12)
        process.kill()

    shutil.rmtree(Path.home() / ".cache")
    result = user("predict", "shipped", "new.csv", "--json").json
    assert result == {"file": "new.predictions.csv", "rows": 43, "failed": 1}
    assert len(user.server.requests) <= 44

    header, *rows = csv.reader(Path("new.predictions.csv").read_text("utf-8-sig").splitlines())
    assert header == ["id", "Text", "prediction", "new_prediction", "error"]
    assert rows[1] == ["1", "ticket 1", "-1", "'=1", ""]
    failed_row, empty_row, repeated_row = rows[-3:]
    assert failed_row[2:] == ["=1+1", "", "AssertionError"]
    assert empty_row[2:] == ["", "", ""]
    assert repeated_row[2:] == ["", "'=1", ""]


def test_predict_leaves_records_as_they_were_and_reads_a_plain_list(user, exported):
    record = {"id": 1, "text": "ticket 3", "tags": ["a", "b;c"], "more": {"n": 2.5}, "none": None}
    Path("new.jsonl").write_text(json.dumps(record))
    assert user("predict", "shipped", "new.jsonl", "to=out.jsonl").code == 0
    [row] = read_lines("out.jsonl")
    del row["prediction"]
    assert row == record

    Path("new.csv").write_text("text\nticket 1, please\n")
    assert "holds no predictions" in user("predict", "shipped", "new.csv", "to=new.jsonl").mistake
    assert user("predict", "shipped", "new.csv", "to=out.jsonl").code == 0
    assert read_lines("out.jsonl")[0]["text"] == "ticket 1, please"
