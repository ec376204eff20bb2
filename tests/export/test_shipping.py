"""The Python API, and an export at work."""

import asyncio
import csv
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from scripted import COLOURS, Server, text_of
from support import harness, read_lines, wait_until

import metaharness
from metaharness import Score, Task

EXAMPLES = [(f"ticket {n}", COLOURS[n % 3]) for n in range(30)]
STUDENT = harness(
    "assert input != 'boom'\nreturn ctx.llm(f'{self.notes if hasattr(self, \"notes\") else \"\"} {input}').text",
    learn="self.notes = getattr(self, 'notes', '') + ctx.llm(f'study {examples[0].score}').text",
)


@pytest.fixture
def settings(user):
    return dict(each.split("=", 1) for each in user.model) | {"budget.iterations": 0}


def test_a_task_in_python_runs_where_a_loop_is_already_running(user, settings):
    def hint(number: int) -> str:
        """A hint for a ticket."""
        return f"ticket {number} " * 9

    def grade(answer, example):
        return Score(answer == example.target, f"wanted {example.target}")

    code = "try: ctx.tools.hint()\nexcept ToolError: return ctx.llm(ctx.tools.hint(int(input.split()[1]))).text"
    task, seed = Task(EXAMPLES, grade, tools=[hint]), harness(code, head="from metaharness.harness import ToolError")

    async def notebook():
        run = metaharness.search(task, [seed, "zero_shot"], settings=settings)
        return run, metaharness.test(run)

    run, verdict = asyncio.run(notebook())
    assert (run.best.name, run.best.source, verdict.score, verdict.verdict) == ("seed_1", seed, 1, "no clear gain")
    trace = read_lines(next(run.path.glob("experience/candidates/0001*/traces/own/0*")))
    failed, worked = (event for event in trace if event["event"] == "tool")
    assert ("TypeError" in failed["error"], "ticket" in worked["result"], "wanted" in trace[-1]["feedback"]) == (
        1,
        1,
        1,
    )
    assert metaharness.search(task, [seed, "zero_shot"], settings=settings).path == run.path
    assert "defined in Python" in user("test").mistake

    with pytest.raises(metaharness.UserError, match="needs the tools hint"):
        metaharness.load(run.export("shipped"))
    with metaharness.load("shipped", tools=task.tools) as shipped, ThreadPoolExecutor(3) as threads:
        assert list(threads.map(shipped.solve, ["ticket 30", "ticket 31", "ticket 32"])) == COLOURS


def test_a_faulty_grader_is_told_and_never_scores(user, settings):
    with pytest.raises(metaharness.UserError, match="fails on a target: AttributeError"):
        metaharness.search(Task(EXAMPLES, lambda answer, example: example.label), settings=settings)
    assert user.server.requests == []
    task = Task(EXAMPLES, lambda answer, example: answer == example.target or float("nan"))
    [candidate] = metaharness.search(task, ["zero_shot"], run="run", settings=settings).candidates
    assert user.top()["zero_shot"]["failed"] == round(6 * (1 - candidate.score)) > 0


@pytest.fixture
def exported(user, request):
    Path("student.py").write_text(STUDENT)
    assert user.search("seeds=[student.py]", f"task.protocol={getattr(request, 'param', 'offline')}").code == 0
    assert user("test").code == 0
    paid = len(user.server.requests)
    assert user("export", "to=shipped").code == 0
    assert len(user.server.requests) == paid
    traces = [read_lines(path) for path in Path("run/private/test").glob("*/traces/file/0*")]
    shutil.rmtree("run"), shutil.rmtree("tickets"), shutil.rmtree(Path.home() / ".cache")
    user.server.requests.clear()
    return {trace[0]["text"]: (trace[1]["messages"], trace[-1]["answer"]) for trace in traces}


@pytest.mark.parametrize("exported", ["offline", "online"], indirect=True)
def test_an_export_answers_as_the_test_did_and_pays_for_no_learning(user, exported):
    assert "Held-out score: " in Path("shipped/README.md").read_text()
    with metaharness.load("shipped") as shipped:
        assert shipped.solve_many(exported) == [answer for _, answer in exported.values()]
        with pytest.raises(metaharness.HarnessError, match="AssertionError"):
            shipped.solve("boom")
    assert sorted(str(body["messages"]) for body in user.server.requests) == sorted(
        str(m) for m, _ in exported.values()
    )

    with closing(Server(lambda body: "other")) as other:
        model = {"model.name": "another", "model.base_url": f"{other.url}/v1"}
        with metaharness.load("shipped", settings=model) as shipped:
            assert shipped.solve("ticket 9000") == "other"
        assert [(body["model"], body["messages"]) for body in other.requests] == [
            ("another", exported["ticket 9000"][0])
        ]


def test_predict_keeps_every_row_and_column_and_resumes(user, exported):
    rows = [f"{n};ticket {n};-{n}\r\n" for n in range(40)] + ["40;boom;=1+1\r\n", "41;;\r\n", "42;ticket 1;\r\n"]
    Path("new.csv").write_text("\ufeffid;Text;prediction\r\n" + "".join(rows))
    user.server.script, user.server.delay = lambda body: "=" + text_of(body).split()[-1], 0.1
    with user.start("predict", "shipped", "new.csv", "model.concurrency=2") as process:
        wait_until(lambda: len(user.server.requests) > 12)
        process.kill()
    shutil.rmtree(Path.home() / ".cache")
    assert user("predict", "shipped", "new.csv", "--json").json == {
        "file": "new.predictions.csv",
        "rows": 43,
        "failed": 1,
    }
    assert len(user.server.requests) <= 44
    out = list(csv.reader(Path("new.predictions.csv").read_text("utf-8-sig").splitlines()))
    assert out[:3:2] == [["id", "Text", "prediction", "new_prediction", "error"], ["1", "ticket 1", "-1", "'=1", ""]]
    assert [row[2:] for row in out[-3:]] == [["'=1+1", "", "AssertionError"], ["", "", ""], ["", "'=1", ""]]


def test_an_export_that_was_edited_or_is_newer_is_refused(user, exported):
    Path("shipped/harness.py").write_text(STUDENT.replace("study", "cram"))
    with pytest.raises(metaharness.UserError, match="undo any edit"):
        metaharness.load("shipped")
    Path("shipped/export.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(metaharness.UserError, match="upgrade"):
        metaharness.load("shipped")


def test_predict_leaves_records_as_they_were_and_reads_a_plain_list(user, exported):
    record = {"id": 1, "text": "ticket 3", "tags": ["a", "b;c"], "more": {"n": 2.5}, "none": None}
    Path("new.jsonl").write_text(json.dumps(record))
    assert user("predict", "shipped", "new.jsonl", "to=out.jsonl").code == 0
    assert [row | {"prediction": "?"} for row in read_lines("out.jsonl")] == [record | {"prediction": "?"}]
    Path("new.csv").write_text("text\nticket 1, please\n")
    assert "holds no predictions" in user("predict", "shipped", "new.csv", "to=new.jsonl").mistake
    assert user("predict", "shipped", "new.csv", "to=out.jsonl").code == 0
    assert read_lines("out.jsonl")[0]["text"] == "ticket 1, please"


def test_a_loaded_harness_outlives_its_worker(user, exported, tmp_path):
    with metaharness.load("shipped") as shipped:
        [supervisor] = [each for each in psutil.Process().children() if str(tmp_path) in " ".join(each.cmdline())]
        supervisor.terminate()
        wait_until(lambda: not supervisor.is_running())
        assert shipped.solve("ticket 9000") == exported["ticket 9000"][1]


def test_a_grader_gets_its_notes_and_cannot_end_the_process(user, settings):
    def grade(answer, example):
        return answer == example.target or sys.exit(example.notes["why"])

    task = Task([{"input": a, "target": b, "why": "wrong"} for a, b in EXAMPLES], grade)
    run = metaharness.search(task, "zero_shot", run="run", settings=settings | {"model.extra": {"user": "me"}})
    assert "SystemExit('wrong')" in user("failures", run.best.id, "--json").json[0]["error"]
    assert user.server.requests[0]["user"] == "me"
