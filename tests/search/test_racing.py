"""Candidates that cannot reach the frontier stop early, and no others."""

import random
import re
from pathlib import Path

import pytest
from bench_racing import simulate
from support import harness, read_lines, tickets, wait_until

from metaharness.search.racing import ExampleScores, Race

GOOD = harness("return ctx.llm(f'{input} ' * 9).text")
DEAR_AND_BAD = harness("ctx.llm(f'{input} ' * 20)\nreturn 'grey'")
CHEAP_AND_BAD = harness("ctx.llm(input)\nreturn 'grey'")


@pytest.fixture
def settings(user):
    tickets("tickets", search=40)
    Path("good.py").write_text(GOOD)
    program = f"write('dear', {DEAR_AND_BAD!r}); write('cheap', {CHEAP_AND_BAD!r})"
    return ["seeds=[good.py]", *user.proposer(program)]


def test_a_hopeless_candidate_is_partial_and_a_cheaper_one_goes_on(user, settings):
    assert [each["name"] for each in user.search(*settings).json["frontier"]] == ["good", "cheap"]
    dear, folder = user.top()["dear"], Path("run/experience/candidates/0003-dear")
    assert (dear["status"], dear["score"], "after 8 of 40" in dear["reason"]) == ("partial", None, True)
    assert len(read_lines(folder / "scores.jsonl")) == len(list(folder.glob("traces/file/0*"))) == 8
    assert re.search("dear +partial: racing", user("top").out)
    assert user("diff", "good", "dear", "--json").json["compared"] == 8
    assert user.search(*settings, "run=whole", "racing=false").code == 0
    assert user.top("whole")["dear"]["examples"] == 40


def test_a_race_that_is_killed_resumes_to_the_same_result(user, settings, monkeypatch):
    assert user.search(*settings, "run=whole").code == 0
    monkeypatch.setenv("METAHARNESS_CACHE", "another")
    paid, user.server.delay = len(user.server.requests), 0.05
    with user.start(*user.search_words(*settings, "model.concurrency=3")) as process:
        wait_until(lambda: len(user.server.requests) > paid + 54)
        process.kill()
    assert user.search(*settings).code == 0
    assert user.top() == user.top("whole")


def test_contested_examples_come_first():
    keys = [("set", str(at)) for at in range(24)]
    rows = [[at % 3 == 0 or (at % 3 == 1 and (at + who) % 2) for at in range(24)] for who in range(4)]
    past = [ExampleScores(str(who), dict(zip(keys, row, strict=True)), {}) for who, row in enumerate(rows)]
    assert set(Race(keys, past, past[:1], 0).batches()[0]) == set(keys[1::3])


def test_racing_saves_most_evaluations_and_keeps_the_winner():
    fewer, lost = simulate(8)
    assert (fewer > 3, lost < 1.5) == (True, True)


@pytest.mark.parametrize(("rates", "contexts"), [((0.3, 0.8, 0.8), (100, 100, 100)), ((0.2, 0.2, 0.2), (110, 20, 20))])
def test_one_that_is_better_or_cheaper_on_the_larger_sets_is_seldom_stopped(rates, contexts):
    chance, stops = random.Random(0), 0
    keys = [(str(at), str(n)) for at, size in enumerate((30, 50, 50)) for n in range(size)]
    for seed in range(100):
        best = ExampleScores("best", {key: chance.random() < 0.5 for key in keys}, dict.fromkeys(keys, 100))
        race, scores = Race(keys, [best], [best], seed), {}
        for batch in race.batches():
            scores |= {key: chance.random() < rates[int(key[0])] for key in batch}
            if race.beaten_by(ExampleScores("new", scores, {key: contexts[int(key[0])] for key in scores})):
                stops += 1
                break
    assert stops <= (15 if contexts[0] == 100 else 0)
