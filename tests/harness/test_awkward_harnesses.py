"""Harnesses that use threads, catch refusals or meet a large training set."""

import itertools
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import Http, text_of
from support import events, harness, tickets, trace

import metaharness

TOO_LONG = Http(400, '{"error": "the maximum context length is 100 tokens"}')


def test_each_thread_gets_its_own_reply(user):
    user.server.script = lambda body: text_of(body)
    solve = """
        with ThreadPoolExecutor(8) as pool:
            return " ".join(pool.map(lambda number: ctx.llm(str(number)).text, range(24)))
    """
    result = user.eval(harness(solve, head="from concurrent.futures import ThreadPoolExecutor")).json
    assert trace(result)[-1]["answer"] == " ".join(str(number) for number in range(24))


SAMPLES_IN_THREADS = """
import os, time
from concurrent.futures import ThreadPoolExecutor

def summary_of_samples(ctx):
    def sample(_):
        time.sleep(os.urandom(1)[0] / 10_000)  # So the threads call in another order each time.
        return ctx.llm("roll", temperature=1).text
    with ThreadPoolExecutor(6) as pool:
        return ctx.llm(" ".join(pool.map(sample, range(6)))).text
"""


def test_threads_that_sample_one_prompt_replay_alike_and_can_be_exported(user):
    numbers = itertools.count()
    user.server.script = lambda body: f"sample-{next(numbers)}"
    code = harness("return summary_of_samples(ctx)", learn="summary_of_samples(ctx)", head=SAMPLES_IN_THREADS)
    assert user.eval(code).code == 0
    paid = len(user.server.requests)
    assert user.search("seeds=[mine.py]").code == 0
    assert len(user.server.requests) == paid
    assert user("export", "to=winner").code == 0
    with metaharness.load("winner") as loaded:
        assert loaded.solve("new").startswith("sample-")


def test_learning_that_catches_a_refusal_can_be_exported(user):
    user.server.script = lambda body: TOO_LONG if "long" in text_of(body) else "red"
    learn = """
        try:
            self.note = ctx.llm("long").text
        except ModelError:
            self.note = "short " + ctx.llm("brief").text
    """
    code = harness("ctx.llm(input)\nreturn self.note", learn, head="from metaharness.harness import ModelError")
    Path("copes.py").write_text(code)
    assert user.search("seeds=[copes.py]").code == 0
    assert user("export", "to=winner").code == 0
    with metaharness.load("winner") as loaded:
        assert loaded.solve("new") == "short red"


@pytest.mark.parametrize("prompt", ["'word ' * size", "[{'role': 'user', 'content': 'word ' * 10}] * (size // 10)"])
def test_refused_prompts_are_stored_cut(user, prompt):
    user.server.script = lambda body: TOO_LONG if len(text_of(body)) > 500 else "red"
    solve = f"""
        size = 40_000
        while True:
            try:
                return ctx.llm({prompt}).text
            except ModelError:
                size //= 2
    """
    result = user.eval(harness(solve, head="from metaharness.harness import ModelError")).json
    assert len(events(result, "refused")) == 9
    assert len(str(trace(result))) < 20_000


@pytest.mark.parametrize("protocol", ["offline", "online"])
def test_the_seeds_keep_within_their_cap_on_a_large_training_set(user, protocol):
    tickets("tickets", train=120)
    done = user.search("seeds=[ace,mce]", "budget.learn_calls=60", f"task.protocol={protocol}")
    assert done.code == 0
    for candidate in user.top().values():
        assert candidate["failed"] == 0
        assert candidate["learning_calls"] > 30


def test_the_estimate_counts_learning(user):
    tickets("tickets", train=120)
    random.seed(0)
    done = user.search("seeds=[ace]", "budget.learn_calls=90", "model.price.input=1", "model.price.output=1")
    assert f"Estimate: {done.json['spent']['calls']} calls" in done.err


def test_a_loaded_export_works_in_a_fork_and_then_still_in_its_parent(user):
    assert user.search().code == 0
    assert user("export", "to=winner").code == 0
    program = """
import os, sys, metaharness
loaded = metaharness.load("winner")
print(loaded.solve("ticket 1"), flush=True)
if os.fork() == 0:
    print(loaded.solve("ticket 2"), flush=True)
    sys.exit(0)
assert os.wait()[1] == 0
print(loaded.solve("ticket 3"))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, env=os.environ)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.split()) == 3
