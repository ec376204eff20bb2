"""A harness's fault scores 0. The provider's, the grader's connection's or the machine's is never a score."""

import errno
import http.client
import random
import resource
import shutil
import subprocess
import urllib.error
from pathlib import Path

import aiohttp
import pytest
from scripted import Http, text_of
from support import events, harness, tickets

from metaharness import faults

ONE_CALL = harness("return ctx.llm(input).text")


class APITimeoutError(Exception):
    """An SDK's own exception, which inherits from none of Python's."""


@pytest.mark.fast
@pytest.mark.parametrize(
    ("error", "passes"),
    [
        (ConnectionResetError(), True),
        (TimeoutError(), True),
        (APITimeoutError(), True),
        (aiohttp.ServerDisconnectedError(), True),
        (urllib.error.URLError("no route"), True),
        (urllib.error.HTTPError("url", 503, "busy", {}, None), True),
        (urllib.error.HTTPError("url", 400, "bad", {}, None), False),
        (subprocess.TimeoutExpired("answer.py", 1), False),
        (OSError(errno.ENETUNREACH, "Network is unreachable"), True),
        (http.client.IncompleteRead(b""), True),
        (aiohttp.ClientPayloadError(), True),
        (ExceptionGroup("tasks", [TimeoutError()]), True),
        (ExceptionGroup("tasks", [TimeoutError(), KeyError()]), False),
        (KeyError("field"), False),
    ],
    ids=repr,
)
def test_which_errors_of_a_grader_may_pass(error, passes):
    assert faults.is_passing(error) == passes


def test_requests_that_always_fail_while_others_succeed_fail_alone(user):
    user.server.script = lambda body: Http(500, "template crashed") if "poison" in text_of(body) else "red"
    proposer = user.proposer(
        f"""write('poisoned', {harness("return ctx.llm(input + ' poison' * ('3' in input)).text")!r})"""
    )
    done = user.search(*proposer)
    assert done.json["iterations"] == 1
    assert user.top()["poisoned"]["failed"] == 1
    assert "template crashed" in user("failures", "poisoned").out


def test_a_server_that_fails_at_random_fails_no_example(user):
    tickets("tickets", search=40)
    chance = random.Random(0)
    user.server.script = lambda body: Http(500) if chance.random() < 0.3 else "red"
    assert user.eval(ONE_CALL).json["failed"] == 0


def test_a_candidate_that_blocks_the_run_can_be_dropped(user):
    Path("blocked.py").write_text(harness("return ctx.llm('poison').text"))
    user.server.script = lambda body: Http(503) if "poison" in text_of(body) else "red"
    stopped = user.search("seeds=[zero_shot,blocked.py]", "model.patience=0.5")
    assert stopped.code == 3
    assert "metaharness drop 2" in stopped.err
    assert user("drop", "2", "--json").json["status"] == "dropped"
    assert user.search("seeds=[zero_shot,blocked.py]").json["best"]["name"] == "zero_shot"
    assert user("test", "--json").json["winner"] == "zero_shot"


def test_a_dropped_winner_no_longer_wins(user):
    assert user.search().code == 0
    winner = user("test", "--json").json["winner"]
    assert user("drop", winner).code == 0
    assert winner not in Path(user("export", "--json").json["folder"]).name


GRADER_WITH_A_SERVICE = """
import os, metaharness
def grade(answer, example):
    if os.path.exists("down") and int(example.input) % 2:
        raise ConnectionError("the grading service is down")
    if example.input == "4":
        raise KeyError("a bug")
    return 1
task = metaharness.Task(grade=grade, search=[(str(number), "x") for number in range(8)])
"""


def test_a_grader_s_connection_error_leaves_examples_pending_and_its_other_errors_fail_them(user):
    Path("task.py").write_text(GRADER_WITH_A_SERVICE)
    Path("down").touch()
    words = ["search", "task=custom", *user.model, "model.patience=0.3", "seeds=[zero_shot]", "budget.iterations=0"]
    stopped = user(*words, "run=run")
    assert stopped.code == 3
    assert "the grading service is down" in stopped.err
    assert user.top()["zero_shot"]["status"] == "pending"
    Path("down").unlink()
    assert user(*words, "run=run", "--json").json["best"]["score"] == 7 / 8


BUSY = harness(
    "end = time.process_time() + 0.2\nwhile time.process_time() < end: pass\nreturn ctx.llm(input).text",
    head="import time",
)


def test_the_deadline_does_not_count_the_wait_for_a_processor(user):
    tickets("tickets", search=32)
    assert user.eval(BUSY, "budget.example_seconds=0.6", "model.concurrency=32").json["failed"] == 0


@pytest.mark.parametrize("solve", ["while True: pass", "import time; time.sleep(60)"])
def test_computing_and_sleeping_still_run_out_of_time(user, solve):
    assert user.eval(harness(solve), "budget.example_seconds=0.3", "model.concurrency=32").json["timed_out"] == 6


def test_a_small_limit_on_files_is_never_a_score(user):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))

    def exit_code_and_output(code):
        Path("mine.py").write_text(code)
        with user.start("eval", "mine.py", *user.data, *user.model, preexec_fn=limit_files) as process:
            output = "".join(process.communicate())
        return process.returncode, output

    exit_code, output = exit_code_and_output(ONE_CALL)
    assert exit_code == 0
    assert "failed" not in output
    exit_code, output = exit_code_and_output(harness("open('big', 'w').write('x' * 4_000_000)\nreturn 'red'"))
    assert exit_code == 3
    assert "ulimit -f" in output


def test_a_harness_that_always_kills_itself_is_to_blame(user):
    result = user.eval(harness("import signal; signal.raise_signal(9)")).json
    assert result["failed"] == 6
    assert len(events(result, "retry")) == 2


def test_the_commonest_error_is_printed(user):
    Path("mine.py").write_text(harness("return 'red'", head="import nothing_like_this"))
    assert "No module named 'nothing_like_this'" in user("eval", "mine.py", *user.data, *user.model).out
    assert "No module named 'nothing_like_this'" in user.search("seeds=[mine.py]").err


@pytest.mark.parametrize("file", ["cache/replies.sqlite", "cache/vectors.sqlite", "run/private/calls.sqlite"])
def test_a_damaged_database_is_named_with_its_fix(user, monkeypatch, file):
    monkeypatch.setenv("METAHARNESS_CACHE", "cache")
    assert user.search().code == 0
    Path(file).write_bytes(b"not a database" * 500)
    message = user("test").mistake
    assert file in message
    assert "delete it" in message
    Path(file).unlink()
    assert user("test").code == 0


def test_a_cache_path_that_cannot_be_used_is_named(user, monkeypatch):
    Path("a-file").touch()
    monkeypatch.setenv("METAHARNESS_CACHE", "a-file/cache")
    assert "set METAHARNESS_CACHE" in user.search().mistake


def test_a_deleted_experience_is_named_and_the_fix_works(user):
    assert user.search("budget.iterations=1").code == 0
    shutil.rmtree("run/experience")
    assert "metaharness search run=run" in user("top").mistake
    assert user("search", "run=run", "budget.iterations=2").code == 0
    assert len(user.top()) == 6
