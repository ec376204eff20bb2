"""Racing stops the candidates that cannot reach the frontier early, and no others."""

import asyncio
import json
import random
import re
from pathlib import Path

import pytest
from bench_racing import race_candidate, replay_folder, simulate
from support import ROOT, harness, read_lines, tickets, unavailable, wait_until, without_times

from metaharness.search.racing import ExampleScores, Race

GOOD = harness("return ctx.llm(f'{input} ' * 9).text")
COSTLY_AND_BAD = harness("ctx.llm(f'{input} ' * 20)\nreturn 'grey'")
CHEAP_AND_BAD = harness("ctx.llm(input)\nreturn 'grey'")

EXAMPLES = [("set", str(number)) for number in range(40)]
# It gets three of every four examples right.
LEADER = ExampleScores(
    "leader",
    scores={example: number % 4 != 0 for number, example in enumerate(EXAMPLES)},
    costs=dict.fromkeys(EXAMPLES, 100),
)


@pytest.fixture
def settings(user):
    """Return the settings of a search with one good seed, whose proposer writes two bad candidates."""
    tickets("tickets", search=40)
    Path("good.py").write_text(GOOD)
    program = f"""
        write('costly', {COSTLY_AND_BAD!r})
        write('cheap', {CHEAP_AND_BAD!r})
    """
    return ["seeds=[good.py]", *user.proposer(program)]


def test_a_hopeless_candidate_is_partial_and_a_cheaper_one_goes_on(user, settings):
    frontier = user.search(*settings).json["frontier"]
    assert [candidate["name"] for candidate in frontier] == ["good", "cheap"]

    costly = user.top()["costly"]
    assert costly["status"] == "partial"
    assert costly["score"] is None
    assert "after 8 of 40" in costly["reason"]
    folder = Path("run/experience/candidates/0003-costly")
    assert len(read_lines(folder / "scores.jsonl")) == 8
    assert len(list(folder.glob("traces/file/0*"))) == 8
    assert re.search("costly +partial: racing", user("top").out)
    assert user("diff", "good", "costly", "--json").json["compared"] == 8

    assert user.search(*settings, "run=whole", "racing=false").code == 0
    assert user.top("whole")["costly"]["examples"] == 40


def test_a_race_that_is_killed_resumes_to_the_same_result(user, settings, monkeypatch):
    assert user.search(*settings, "run=whole").code == 0
    monkeypatch.setenv("METAHARNESS_CACHE", "another")
    calls_before = len(user.server.requests)
    user.server.delay = 0.05
    with user.start(*user.search_words(*settings, "model.concurrency=3")) as process:
        wait_until(lambda: len(user.server.requests) > calls_before + 54)
        process.kill()
    assert user.search(*settings).code == 0
    assert without_times(json.dumps(user.top())) == without_times(json.dumps(user.top("whole")))


@pytest.fixture
def race():
    return Race(EXAMPLES, earlier=[LEADER], frontier=[LEADER], seed=0)


def candidate_with(examples, *, score, context_tokens):
    return ExampleScores("new", dict.fromkeys(examples, score), dict.fromkeys(examples, context_tokens))


@pytest.mark.fast
def test_the_batches_hold_each_example_once(race):
    raced = [example for batch in race.batches() for example in batch]
    assert sorted(raced) == sorted(EXAMPLES)


@pytest.mark.fast
def test_a_candidate_that_is_worse_and_no_cheaper_is_beaten(race):
    first_batch = race.batches()[0]
    assert race.beaten_by(candidate_with(first_batch, score=0, context_tokens=100)) is LEADER


@pytest.mark.fast
def test_a_candidate_that_is_better_or_cheaper_goes_on(race):
    first_batch = race.batches()[0]
    assert race.beaten_by(candidate_with(first_batch, score=1, context_tokens=100)) is None
    assert race.beaten_by(candidate_with(first_batch, score=0, context_tokens=66)) is None
    assert race.beaten_by(candidate_with(first_batch, score=0, context_tokens=67)) is LEADER, "that is under a step"


@pytest.mark.fast
def test_a_candidate_is_not_stopped_after_one_example_or_after_the_last(race):
    assert race.beaten_by(candidate_with(EXAMPLES[:1], score=0, context_tokens=100)) is None
    assert race.beaten_by(candidate_with(EXAMPLES, score=0, context_tokens=100)) is None


@pytest.mark.fast
def test_examples_on_which_candidates_disagree_come_first():
    examples = EXAMPLES[:24]
    easy = examples[0::3]
    contested = examples[1::3]
    hard = examples[2::3]
    earlier = []
    for number in range(4):
        scores = dict.fromkeys(easy, 1) | dict.fromkeys(hard, 0)
        for example in contested:
            scores[example] = (examples.index(example) + number) % 2
        earlier.append(ExampleScores(str(number), scores, costs={}))
    first, second, *_ = Race(examples, earlier, frontier=earlier[:1], seed=0).batches()
    assert {*first, *second} == set(contested)


def test_on_real_tables_racing_saves_six_times():
    tables = ROOT.parent / "shared" / "racing"
    if not tables.is_dir():
        unavailable("the real score tables are not here")
    figures = replay_folder(tables, in_flight=2, shuffles=1)
    assert figures["times_fewer"] >= 6
    assert figures["points_lost"] <= 0.35


@pytest.mark.parametrize(("price", "most_in_flight"), [([], 32), (["model.price.input=1", "model.price.output=1"], 8)])
def test_a_race_keeps_a_free_server_full_and_spares_a_paid_one(user, server, price, most_in_flight):
    tickets("tickets", search=64)
    Path("good.py").write_text(GOOD)
    settings = ["seeds=[good.py]", "model.concurrency=32", *price]
    user.search(*settings)
    server.most_in_flight = 0
    server.delay = 1
    user.search(*settings, *user.proposer(f"write('costly', {COSTLY_AND_BAD!r})"))
    assert most_in_flight * 3 // 4 <= server.most_in_flight <= most_in_flight
    assert user.top()["costly"]["status"] == "partial"


def test_racing_saves_most_evaluations_and_keeps_the_winner():
    summary = simulate(repeats=8)
    assert summary.saving > 4
    assert summary.points_lost < 1.5


@pytest.mark.parametrize(
    ("accuracy", "context", "most_stops"),
    [
        pytest.param({"0": 0.3, "1": 0.8, "2": 0.8}, {"0": 100, "1": 100, "2": 100}, 15, id="better"),
        pytest.param({"0": 0.2, "1": 0.2, "2": 0.2}, {"0": 110, "1": 20, "2": 20}, 0, id="cheaper"),
    ],
)
def test_a_candidate_that_is_better_or_cheaper_on_the_larger_sets_is_seldom_stopped(accuracy, context, most_stops):
    """The candidate's accuracy and context are given by data set. The leader's are 0.5 and 100 on all of them."""
    rng = random.Random(0)
    sizes = {"0": 30, "1": 50, "2": 50}
    examples = [(dataset, str(number)) for dataset, size in sizes.items() for number in range(size)]
    stops = 0
    for seed in range(100):
        leader_scores = {example: rng.random() < 0.5 for example in examples}
        leader = ExampleScores("leader", leader_scores, dict.fromkeys(examples, 100))
        race = Race(examples, earlier=[leader], frontier=[leader], seed=seed)
        scores = {example: rng.random() < accuracy[example[0]] for example in examples}
        candidate = ExampleScores("new", scores, {example: context[example[0]] for example in examples})
        stops += len(asyncio.run(race_candidate(race, candidate, in_flight=2)).scores) < len(examples)
    assert stops <= most_stops
