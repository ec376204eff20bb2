"""`isolation=worker`, under which a process goes on from one example to the next."""

from applications import answers
from support import events, harness, tickets

ONE_AT_A_TIME = ["isolation=worker", "model.concurrency=1"]
COUNTS = harness("SEEN.append(input)\nprint(len(SEEN))\nctx.llm(input)\nreturn str(len(SEEN))", head="SEEN = []")


def test_only_worker_keeps_state_between_examples(user):
    assert answers(user.eval(COUNTS, "model.concurrency=1").json) == ["1"] * 6
    reused = user.eval(COUNTS, *ONE_AT_A_TIME).json
    assert answers(reused) == ["1", "2", "3", "4", "5", "6"]
    assert [event["text"] for event in events(reused, "print", "0006")] == ["6\n"]


def test_both_give_the_same_outcomes(user):
    tickets("tickets", search=60)
    code = harness("return ctx.llm(f'{random.random()} {input}').text", head="import random")
    assert answers(user.eval(code, "isolation=worker").json) == answers(user.eval(code).json)
    assert len(user.server.requests) == 60


def test_a_worker_that_hangs_or_dies_fails_only_its_example(user):
    solve = """
        if input.endswith("0"):
            threading.Timer(0.05, os._exit, [7]).start()
        if input.endswith("1"):
            time.sleep(0.2)
        if input.endswith("2"):
            time.sleep(600)
        if input.endswith("4"):
            os._exit(9)
        return "fine"
    """
    code = harness(solve, head="import os, threading, time")
    outcomes = answers(user.eval(code, *ONE_AT_A_TIME, "budget.example_seconds=1").json)
    assert [outcome == "fine" for outcome in outcomes] == [True, True, False, True, False, True]
    assert outcomes[2].endswith("still running after 1 seconds")
    assert outcomes[4].endswith("ended with code 9")


def test_a_worker_knows_all_that_was_learned_online(user):
    code = harness("return str(len(SEEN))", learn="SEEN.extend(examples)", head="SEEN = []")
    assert answers(user.eval(code, *ONE_AT_A_TIME, "task.protocol=online").json) == ["9"] * 6


def test_a_reused_worker_is_still_confined(user):
    code = harness("os.fork()\nreturn 'forked'", head="import os").replace("os.fork()", "input[-1] < '3' or os.fork()")
    outcomes = answers(user.eval(code, *ONE_AT_A_TIME).json)
    assert ["PermissionError" in outcome for outcome in outcomes] == [False] * 3 + [True] * 3
