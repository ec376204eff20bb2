"""A run of the first release keeps its reading of the data, and its answers are graded again."""

import json
from pathlib import Path

from support import harness, read_lines, write_lines

from metaharness.grading import rules


def as_the_first_release_stored_it():
    header = json.loads(Path("run/run.json").read_text())
    del header["config"]["reader_version"]
    del header["config"]["data"]["sets"]["file"]["reader_version"]
    header["overrides"].remove("reader_version=1")
    Path("run/run.json").write_text(json.dumps(header))
    journal = read_lines("run/journal.jsonl")
    for line in journal:
        line.pop("grader_version", None)
    write_lines("run/journal.jsonl", journal)


def test_it_resumes_on_a_file_that_is_read_otherwise_now(user):
    rows = [{"input": f"ticket {n}", "target": ["red", "green"] if n % 2 else "blue\u200b"} for n in range(30)]
    write_lines("lists.jsonl", rows)
    Path("seed.py").write_text(
        harness(
            "return read_answer(ctx.llm(input).text, ['A', 'I'])", head="from metaharness.harness import read_answer"
        )
    )
    user.server.script = lambda body: "I think it is A"
    assert user.search("data.path=lists.jsonl", "seeds=[seed.py]", "reader_version=1").code == 0
    as_the_first_release_stored_it()
    assert user("search", "run=run").code == 0
    assert user("test").code == 0
    assert user("export", "to=winner").code == 0
    Path("new.csv").write_text("text\nnew\n")
    assert user("predict", "winner", "new.csv").code == 0
    assert "new,I" in Path("new.predictions.csv").read_text()


def test_its_recorded_answers_are_graded_again_at_no_cost(user, monkeypatch):
    write_lines("sums.jsonl", [{"input": f"sum {n}", "target": "7250"} for n in range(30)])
    user.server.script = lambda body: "7{,}250"
    with monkeypatch.context() as old_grader:
        old_grader.setitem(rules.GRADERS, "numeric", lambda text: text.rpartition("}")[2])
        settings = ["data.path=sums.jsonl", "data.grader=numeric", "seeds=[zero_shot]", "reader_version=1"]
        assert user.search(*settings).json["best"]["score"] == 0
        assert user("test", "--json").json["candidates"][0]["score"] == 0
    as_the_first_release_stored_it()
    paid = len(user.server.requests)

    resumed = user("search", "run=run", "--json")
    assert resumed.json["best"]["score"] == 1
    assert "15 recorded answers got a new score" in resumed.err
    assert len(user.server.requests) == paid
    assert user("failures", "1", "--json").json == []
    assert user("test", "--json").json["candidates"][0]["score"] == 1
