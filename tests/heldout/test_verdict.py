"""The held-out test picks a winner, and compares it with the baseline.

The search tickets are numbered from 6000, the test tickets from 9000 and the select tickets from 12000.
"""

from collections import defaultdict
from itertools import count
from pathlib import Path

import pytest
from scripted import COLOURS, text_of
from support import harness, tickets


def repeating(times, only=""):
    """Return a harness that repeats its input in the prompt, which makes the scripted model right more often.

    It gives an empty answer to an input that does not hold the text `only`.
    """
    return harness(f"return ctx.llm(f'{{input}} ' * {times}, temperature=0).text if {only!r} in input else ''")


def search_with(user, *settings, **code_by_name):
    """Run a search from one weak seed, whose proposer writes the given harnesses. Return its result."""
    Path("seed.py").write_text(repeating(1))
    program = "\n".join(f"write({name!r}, {code!r})" for name, code in code_by_name.items())
    return user.search(*user.proposer(program), "seeds=[seed.py]", "racing=false", *settings).json


def test_the_winner_is_picked_on_the_select_split(user):
    tickets("tickets", select=9)
    result = search_with(user, overfit=repeating(8, only="ticket 6"), honest=repeating(9))
    assert result["best"]["name"] == "overfit"
    assert not any("ticket 120" in text_of(body) for body in user.server.requests)

    report = user("test", "--json").json
    select_scores = {candidate["name"]: candidate["select_score"] for candidate in report["candidates"]}
    assert report["winner"] == "honest"
    assert select_scores["honest"] == 1
    assert select_scores["overfit"] == 0
    for path in Path("run/experience").rglob("*.jsonl"):
        assert "ticket 120" not in path.read_text(), path


@pytest.mark.parametrize(
    ("solve", "verdict"),
    [
        ("return ctx.llm(' '.join([input] * 9)).text", "gain"),
        ("return ctx.llm(' '.join([input] * 9)).text if 'ticket 6' in input else ''", "loss"),
    ],
    ids=["general", "overfit"],
)
def test_with_no_select_split_the_winner_is_fixed_on_search_scores_and_judged_on_the_test(user, solve, verdict):
    tickets("tickets", test=45)
    assert user.search(*user.proposer(f"write('new', {harness(solve)!r})")).code == 0
    assert not any("ticket 90" in text_of(body) for body in user.server.requests)

    report = user("test", "run", "--json").json
    scores = {candidate["name"]: candidate["score"] for candidate in report["candidates"]}
    assert report["winner"] == "new"
    assert report["verdict"] == verdict
    assert report["gain"] == pytest.approx(scores["new"] - scores[report["baseline"]])
    low, high = report["interval"]
    assert low < report["gain"] < high

    calls_before = len(user.server.requests)
    again = user("test", "--json").json
    assert again == report | {"opened": 2, "drift": {"checked": 20, "differing": 0}, "spent_by": again["spent_by"]}
    assert len(user.server.requests) == calls_before + 20


def test_a_seed_that_wins_is_no_clear_gain(user):
    assert user.search().code == 0
    report = user("test", "--json").json
    assert report["winner"] == report["baseline"]
    assert report["gain"] == 0
    assert report["verdict"] == "no clear gain"


def test_a_control_is_listed_and_tested_but_never_wins(user):
    Path("oracle.py").write_text(harness("return ['red', 'green', 'blue'][int(input.split()[1]) % 3]"))
    assert user.search("seeds=[oracle.py,zero_shot]").json["best"]["name"] == "zero_shot"
    assert user.top()["oracle"]["control"]
    assert [candidate["name"] for candidate in user("frontier", "--json").json] == ["zero_shot"]
    assert "The control oracle, which calls no model, scores 100.0%: it beats zero_shot" in user("test").out


def test_the_user_states_the_trade_off(user):
    def winner(*settings):
        return user("test", *settings, "test.votes=0", "--json").json["winner"]

    tickets("tickets", search=20, test=3)
    search_with(user, middle=repeating(6), costly=repeating(9))
    assert winner() == "costly"
    assert winner("winner.max_context=12") == "middle"
    assert winner("winner.margin=0.35") == "middle"
    assert winner("model.price.input=1", "model.price.output=0", "winner.max_usd=0.000002") == "seed"
    assert "No candidate is within" in user("test", "winner.max_context=1").mistake
    assert "opened 5 times, for 3 winners" in user("test", "test.votes=0").out


def test_a_gain_that_is_only_compute_is_shown_as_that(user):
    samples_by_ticket = defaultdict(count)

    def script(body):
        """Answer a repeated ticket rightly. A single one is answered wrongly at temperature 0 and in a first sample."""
        words = text_of(body).split()
        number = int(words[1])
        earlier_samples = next(samples_by_ticket[number]) if body["temperature"] else 0
        is_repeated = len(words) > 2
        if is_repeated or earlier_samples > 0:
            return COLOURS[number % 3]
        return "grey"

    user.server.script = script
    search_with(user, longer=repeating(7))
    report = user("test", "--json").json
    assert report["verdict"] == "gain"
    assert report["drop"] == 0
    assert report["same_compute"]["samples"] == 5
    assert report["same_compute"]["score"] == 1
    assert report["same_compute"]["verdict"] == "no clear gain"
    assert "A vote among 5 samples of seed scores 100.0%" in user("test").out


def test_a_copy_of_a_noisy_seed_is_no_clear_gain(user):
    tickets("tickets", test=30)
    calls = {"seed": count(), "copy": count(1)}

    def script(body):
        """Answer every second call wrongly, except that the copy is lucky on all of the search set."""
        number = int(text_of(body).split()[1])
        is_the_copy = text_of(body).endswith("!")
        if is_the_copy and number < 9000:
            return COLOURS[number % 3]
        error = next(calls["copy" if is_the_copy else "seed"]) % 2
        return COLOURS[(number + error) % 3]

    user.server.script = script
    result = search_with(user, "model.concurrency=1", copy=harness("return ctx.llm(input + ' !').text"))
    assert result["best"]["score"] == 1
    report = user("test", "--json").json
    assert report["winner"] == "copy"
    assert report["verdict"] == "no clear gain"
    assert report["drop"] == 0.5


def test_uses_of_a_test_split_are_counted_across_runs(user):
    assert user.search().code == 0
    assert user.search("run=second", "seeds=[zero_shot]").code == 0
    assert user("test", "run", "--json").json["opened"] == 1
    assert user("test", "second", "--json").json["opened"] == 2


def test_a_winner_that_mostly_answers_without_the_model_is_named_as_such(user):
    solve = """
        number = int(input.split()[1])
        if number % 3 == 0:
            ctx.llm(input)
        return COLOURS[number % 3]
    """
    Path("frugal.py").write_text(harness(solve, head=f"COLOURS = {COLOURS}"))
    assert user.search("seeds=[zero_shot,frugal.py]").code == 0
    assert "only 2 model call(s)" in user("top").out
    assert "frugal made only 4 model call(s) for 12 answers" in user("test").out
