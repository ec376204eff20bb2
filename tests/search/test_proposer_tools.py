"""`check`, `grade`, `tokens`, `retrieve`, `probe`, `failures` and lineage, as a proposer uses them."""

import asyncio
import json
import os
import sqlite3
import subprocess
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
from applications import GOOD_PROMPT, AppUser, write_files
from scripted import text_of
from support import harness, read_lines, tickets

from metaharness.runs import lineage, misses
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Candidate
from metaharness.runs.trace import Trace
from metaharness.search.tools import ProposerTools
from metaharness.search.withholding import without_examples
from metaharness.storage import cache_folder

ONE_CALL = harness("return ctx.llm(input).text")
NINE_TIMES = harness("return ctx.llm(f'{input} ' * 9).text")


def ask(user, *overrides):
    """Start a run whose seed is `ONE_CALL`, and go to its first folder."""
    Path("seed.py").write_text(ONE_CALL)
    folder = user("ask", *user.data, *user.model, "seeds=[seed.py]", "run=run", *overrides, "--json").json["folder"]
    user.server.requests.clear()
    os.chdir(folder)


def check(user, code, *flags):
    Path("outbox/mine.py").write_text(code)
    done = user("check", "outbox/mine.py", *flags, "--json")
    return done.code, json.loads(done.out)


def test_check_refuses_what_tell_would_and_calls_no_model(user):
    ask(user)
    table = {f"ticket {number}": ["red", "green", "blue"][number % 3] for number in range(6000, 6006)}
    reasons = {
        "def (": "SyntaxError",
        ONE_CALL: "the same code as 0001-seed",
        harness("return ctx.llm(input).txt"): "AttributeError",
        harness("return TABLE[input]", head=f"TABLE = {table}"): "lookup table",
    }
    for code, reason in reasons.items():
        exit_code, answer = check(user, code)
        assert exit_code == 2
        assert reason in answer["reason"]
    assert check(user, NINE_TIMES) == (0, {"status": "valid", "reason": "", "flags": []})
    assert user.server.requests == []
    assert len(read_lines("experience/index.jsonl")) == 1


def test_an_agent_s_shell_with_another_home_uses_the_host_s_cache(user, tmp_path):
    """The data and the corpus are there, and the agent may have no way to fetch them."""
    ask(user)
    show_cache = "from metaharness.storage import cache_folder; print(cache_folder())"
    shown = subprocess.check_output(["bin/python", "-c", show_cache], env={"HOME": str(tmp_path / "agent")}, text=True)
    assert shown.strip() == str(cache_folder())


def test_replay_grades_on_recorded_replies_and_names_the_calls_that_have_none(user):
    ask(user)
    [seed] = user("top", "--json").json
    _, answer = check(user, harness("return ctx.llm(input).text.upper()"), "--replay")
    assert answer["replay"]["score"] == seed["score"]
    assert answer["replay"]["unrecorded"] == []

    _, answer = check(user, harness("return ctx.llm(input + ('?' if input[-1] < '2' else '')).text"), "--replay")
    assert answer["replay"]["graded"] == 4
    assert answer["replay"]["unrecorded"][1] == {"example": "file/0002", "prompt_ends": "user: ticket 6001?"}
    assert "made the same call on 2 examples" in user("check", "outbox/mine.py", "--replay").out
    assert user.server.requests == []


def test_no_selection_or_test_reply_gets_out(user, server):
    tickets("tickets", select=6)
    server.script = lambda body: "red" if "ticket 6" in text_of(body) else "SEALED"
    Path("seed.py").write_text(ONE_CALL)
    user.search("seeds=[seed.py,zero_shot]", "budget.probe_calls=1")
    user("test", "run")
    stored = sqlite3.connect("run/private/calls.sqlite").execute("SELECT completion FROM calls").fetchall()
    assert "SEALED" in str(stored)
    server.script = lambda body: "fresh"
    os.chdir(user("ask", "run", "--json").json["folder"])

    guesses = "[ctx.llm(f'ticket {number}').text for number in (9000, 12000)]"
    for code in (harness(f"return str({guesses})"), harness("return self.seen", learn=f"self.seen = str({guesses})")):
        _, answer = check(user, code, "--replay")
        assert answer["replay"]["graded"] == 0
        assert "SEALED" not in json.dumps(answer)
    assert user("probe", "ticket 9000", "--json").json["reply"]["text"] == "fresh"
    assert "no single search example" in user("grade", "file/0012", "red").mistake
    assert not [file for file in Path().rglob("*") if file.is_file() and b"SEALED" in file.read_bytes()]


def test_a_view_without_traces_is_kept_by_every_tool(user):
    ask(user, "view=scores")
    shown = [
        check(user, harness("raise type(input.replace(' ', '_'), (Exception,), {})(input)")),
        check(user, harness("raise ValueError(f'still running after {input.split()[1]} seconds')")),
        user("failures").out,
        user("failures", "by=cluster", "--json").out,
    ]
    assert "in no cluster" in shown[-1]
    assert "600" not in str(shown)
    assert "green" not in str(shown)
    assert "withheld" in user("grade", "0001", "red").mistake
    assert "withheld" in user("check", "outbox/mine.py", "--replay").mistake


@pytest.mark.fast
def test_an_error_without_its_examples_keeps_the_line_and_the_exception():
    files = HarnessFiles("first\n    second()\n")
    fault = 'Traceback:\n  File "harness.py", line 2, in ticket 7\n    ticket 7\nKeyError: ticket 7\nticket_7: x'
    assert without_examples(fault, files) == '  File "harness.py", line 2\n    second()\nKeyError'
    assert without_examples("over the cap of 3 model calls, ticket 7", files) == "it made too many calls"


def test_grade_and_tokens(user):
    ask(user)
    assert user("grade", "file/0002", "Green.", "--json").json["score"] == 1
    assert user("grade", "0002", "-5", "--json").json == {"score": 0, "feedback": "", "metrics": {}, "target": "green"}
    Path("scratch/prompt.txt").write_text("x = one two three")
    assert user("tokens", "scratch/prompt.txt", "--json").json == user("tokens", "x = one two three", "--json").json
    assert "no corpus" in user("retrieve", "anything").mistake
    assert "budget.probe_calls=0" in user("probe", "hello").mistake
    assert user.server.requests == []


def test_retrieve_searches_the_masked_corpus(user):
    settings = ["task=math", "seeds=[zero_shot]", "data.sample={search:2,test:2}", *user.model]
    folder = user("ask", *settings, "--json").json["folder"]
    with chdir(folder):
        assert "`retrieve TEXT`" in Path("SKILL.md").read_text()
        hits = user("retrieve", "How many in all?", "k=2", "--json").json
    assert len(hits) == 2
    assert hits[0]["solution"]


def test_the_tools_work_in_the_sandbox_and_probes_are_metered_and_capped(user, server):
    proposer = user.proposer(f"""
        def tool(*words):
            done = subprocess.run(["metaharness", *words], capture_output=True, text=True)
            print(words[0], done.returncode, done.stdout.strip(), done.stderr.strip())

        print("offered:", "1 such calls are left" in open("SKILL.md").read())
        tool("probe", f"probe {{iteration}}", "max_tokens=7")
        if iteration == 1:
            os.symlink({str(Path("tickets/test.jsonl").absolute())!r}, "scratch/.request-link.json")
            write("nine", {NINE_TIMES!r})
            tool("check", "outbox/nine.py", "--replay")
            tool("grade", "0001", "red")
            tool("failures")
            print(open(".answers/.request-link.json").read())
    """)
    done = user.search(*proposer, "budget.iterations=2", "budget.probe_calls=1").json
    first, second = (Path(f"run/experience/iterations/0{n}/transcript.jsonl").read_text() for n in (1, 2))
    for expected in (
        "probe 0 hello",
        "check 0 nine.py is valid",
        "grade 0 The score is 1",
        "failures 0",
        "cannot be read",
    ):
        assert expected in first
    assert "offered: True" in first
    assert "offered: False" in second
    assert "No probe is left" in second
    assert done["spent_by"]["probes"]["calls"] == 1
    assert [body["max_tokens"] for body in server.requests if text_of(body).startswith("probe")] == [7]


def test_check_takes_the_folder_of_an_application(user):
    app = AppUser(user)
    app.write()
    os.chdir(app.ask("app.editable=[*.txt]").parent)
    write_files("outbox", {"good/prompt.txt": GOOD_PROMPT, "bad/main.py": "x = 1\n"})
    assert user("check", "outbox/good").code == 0
    assert "outside app.editable" in user("check", "outbox/bad").out


def test_failures_groups_limits_and_says_who_else_solves(user):
    tickets("tickets", search=30)
    Path("red.py").write_text(harness("ctx.llm(input)\nassert input[-1] != '1'\nreturn 'red'"))
    Path("green.py").write_text(harness("ctx.llm(input)\nreturn 'green' if input < 'ticket 6015' else ''"))
    user.search("seeds=[red.py,green.py]")
    everything = user("failures", "red", "run", "--json").json
    assert user("failures", "run", "--json").json == everything, "it takes the leader"
    assert user("failures", "red", "limit=2", "--json").json == everything[:2]
    assert len(user("failures", "only=solved", "--json").json) == 5
    assert len(user("failures", "only=unsolved", "--json").json) == len(everything) - 5
    by_error = user("failures", "by=error", "limit=1", "--json").json
    assert [(group["name"], group["size"]) for group in by_error] == [("a wrong answer", 18), ("AssertionError", 3)]
    text = user("failures").out
    assert "10  blue (9 answered 'red')" in text
    assert "5 that another candidate solves: file/0002" in text
    assert text.startswith("0001-red: 21 missed. The first 20 are shown")
    assert "choose from label" in user("failures", "by=colour").mistake


@pytest.mark.fast
def test_similar_misses_form_clusters_with_the_largest_first():
    texts = [
        "refund my parcel",
        "reset the password please",
        "something else",
        "parcel refund is late",
        "my parcel refund",
    ]
    texts.append("password reset fails")
    groups = misses.by_cluster([{"input": text, "feedback": None} for text in texts])
    assert [len(group.misses) for group in groups] == [3, 2, 1]
    assert groups[0].name.startswith("parcel refund")


def test_parents_are_declared_or_found_by_likeness(user):
    proposer = user.proposer(f"""
        write("declared", '"Both.\\\\nParents: few_shot_2, 1 (for its 2 lines)"' + {NINE_TIMES!r})
        write("alike", open("experience/candidates/0002-few_shot_2/harness.py").read() + "X = 1")
    """)
    user.search(*proposer)
    assert user.top()["declared"]["parents"] == [2, 1]
    assert user.top()["alike"]["parents"] == [2]
    assert user("diff", "alike", "run", "--json").json == user("diff", "2", "alike", "--json").json
    tree = user("top", "--tree", "--json").json
    assert [(row["name"], row["depth"]) for row in tree] == [
        ("zero_shot", 0),
        ("few_shot_2", 0),
        ("alike", 1),
        ("declared", 1),
    ]
    assert "└ declared (also from 1)" in user("top", "--tree").out
    assert "is a seed" in user("diff", "1").mistake


def test_a_word_that_names_both_a_run_and_a_candidate_is_the_candidate(user):
    user.search("run=runs/zero_shot")
    assert user("diff", "few_shot_2", "zero_shot", "--json").json == user("diff", "2", "1", "--json").json


def test_a_tool_that_fails_does_not_end_the_turn(user, tmp_path):
    class Broken(ProposerTools):
        async def answer(self, request):
            raise OSError("the disk is full")

    request = tmp_path / "request.json"
    request.write_text('{"tool": "grade"}')
    tools = Broken(None, None, SimpleNamespace(view="full"))
    answer = asyncio.run(tools._answer_file(request, SimpleNamespace(transcript=Trace(None))))
    assert answer == {"error": "The tool failed with OSError: the disk is full"}


@pytest.mark.fast
def test_the_parents_of_an_older_run_are_found_when_it_is_read():
    candidates = [Candidate(1, "a", 0, "file"), Candidate(2, "b", 0, "file"), Candidate(3, "c", 1, "ask")]
    filled = lineage.with_parents(candidates, {1: "a\nb", 2: "x\ny", 3: "x\ny\nz"})
    assert [list(candidate.parents) for candidate in filled] == [[], [], [2]]
