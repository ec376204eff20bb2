"""Choosing the winner, and what the held-out test says of it."""

import re
from itertools import count
from pathlib import Path

import pytest
from scripted import COLOURS, colour_model, text_of
from support import harness, read_lines, tickets, write_lines


def repeating(times, only=""):
    return harness(f"return ctx.llm(f'{{input}} ' * {times}, temperature=0).text if {only!r} in input else ''")


def searched(user, *more, **files):
    Path("seed.py").write_text(repeating(1))
    proposer = user.proposer("; ".join(f"write({name!r}, {code!r})" for name, code in files.items()))
    return user.search(*proposer, "seeds=[seed.py]", "racing=false", *more).json


def test_the_winner_is_picked_on_the_select_split(user):
    tickets("tickets", select=9)
    assert searched(user, overfit=repeating(8, "ticket 6"), honest=repeating(9))["best"]["name"] == "overfit"
    assert not any("ticket 120" in text_of(body) for body in user.server.requests)
    held = user("test", "--json").json
    scores = {each["name"]: each["select_score"] for each in held["candidates"]}
    assert (held["winner"], scores["honest"], scores["overfit"]) == ("honest", 1, 0)
    assert not [path for path in Path("run/experience").rglob("*.jsonl") if "ticket 120" in path.read_text()]


def test_the_user_states_the_trade_off(user):
    tickets("tickets", search=20, test=3)
    searched(user, middle=repeating(6), dear=repeating(9))
    price = ["model.price.input=1", "model.price.output=0"]
    wishes = [[], ["winner.max_context=12"], ["winner.margin=0.35"], [*price, "winner.max_usd=0.000002"]]
    winners = [user("test", *wish, "test.votes=0", "--json").json["winner"] for wish in wishes]
    assert winners == ["dear", "middle", "middle", "seed"]
    assert "No candidate is within" in user("test", "winner.max_context=1").mistake
    assert "opened 5 times, for 3 winners" in user("test", "test.votes=0").out


def test_a_gain_that_is_only_compute_is_shown_as_that(user):
    turns = {}

    def script(body):
        """Wrong at first, and right in three samples of four."""
        number = int(text_of(body).split()[1])
        turn = next(turns.setdefault(number, count())) if body["temperature"] else 0
        return COLOURS[number % 3] if turn or len(text_of(body).split()) > 2 else "grey"

    user.server.script = script
    searched(user, five=repeating(7))
    held = user("test", "--json").json
    assert (held["verdict"], held["drop"]) == ("gain", 0)
    assert [held["same_compute"][name] for name in ("samples", "score", "verdict")] == [5, 1, "no clear gain"]
    assert "a vote among 5 samples of seed scores 100.0%" in user("test").out


def test_a_copy_of_a_noisy_seed_is_no_clear_gain(user):
    tickets("tickets", test=30)
    turns = count()

    def script(body):
        """A coin, but for the copy's luck on the search set."""
        number, lucky = int(text_of(body).split()[1]), text_of(body).endswith("!")
        return COLOURS[(number + (0 if lucky and number < 9000 else next(turns) % 2)) % 3]

    user.server.script = script
    assert (
        searched(user, "model.concurrency=1", copy=harness("return ctx.llm(input + ' !').text"))["best"]["score"] == 1
    )
    held = user("test", "--json").json
    assert (held["winner"], held["verdict"], held["drop"]) == ("copy", "no clear gain", 0.5)


def test_openings_are_counted_across_runs(user):
    assert user.search().code == user.search("run=second", "seeds=[zero_shot]").code == 0
    assert [user("test", run, "--json").json["opened"] for run in ("run", "second")] == [1, 2]


@pytest.mark.parametrize(("size", "told"), [(12, "40 points on 12 search"), (49, "20 points on 49 search")])
def test_a_search_says_what_it_can_resolve(user, size, told):
    tickets("tickets", search=size)
    said = user.search("seeds=[zero_shot]").err
    assert (told in said, "gains cannot be resolved" in said) == (True, size == 12)


def test_a_hard_search_set_leaves_the_test_alone(user):
    tickets("tickets", search=40)
    assert user.search("hard.share=0.5", "hard.size=12").code == 0
    assert (user.top()["zero_shot"]["score"], user.top()["few_shot_2"]["examples"]) == (0.5, 12)
    assert user("eval", "zero_shot", "run=run", "--json").json["score"] == 0.5
    held = {each["name"]: each["score"] for each in user("test", "--json").json["candidates"]}
    rows = read_lines("tickets/test.jsonl")
    right = [colour_model({"messages": [{"content": row["input"]}]}) == row["target"] for row in rows]
    assert held["zero_shot"] == pytest.approx(sum(right) / 12)


@pytest.mark.parametrize("exact", [False, True])
def test_a_text_in_two_splits_leaves_training(user, exact):
    write_lines("tickets/train.jsonl", [{"input": text, "target": "red"} for text in ("ticket 3", "TICKET 9000")])
    done = user.search("seeds=[few_shot_all]", f"data.exact_splits={exact}")
    assert ("TICKET" in text_of(user.server.requests[0]), "Removed 1 training" in done.err) == (exact, not exact)
    assert bool(re.search("1 of 12 test texts are also in train", done.err)) == exact


def test_a_winner_that_mostly_answers_without_the_model_is_named_as_such(user):
    solve = "n = int(input.split()[1])\nif n % 3 == 0: ctx.llm(input)\nreturn COLOURS[n % 3]"
    Path("frugal.py").write_text(harness(solve, head=f"COLOURS = {COLOURS}"))
    assert user.search("seeds=[zero_shot,frugal.py]").code == 0
    assert "only 2 model call(s)" in user("top").out
    assert "frugal made only 4 model call(s) for 12 answers" in user("test").out
