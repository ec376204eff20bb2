"""The estimate of a search's bill and time, and the caps that are derived from it."""

import re
from pathlib import Path

import pytest
from scripted import Http, colour_model
from support import harness, tickets

from metaharness.report.pace import Pace

PRICED = ["model.price.input=1000", "model.price.output=2000"]


def estimates(printed):
    """Calls, tokens and dollars of each estimate, in order."""
    found = re.findall(r"[Ee]stimate: ([\d,]+) calls, ([\d,]+) tokens and \$([\d,.]*\d)", printed)
    return [[float(number.replace(",", "")) for number in numbers] for numbers in found]


def within(factor, estimate, spent):
    return all(1 / factor < guess / true < factor for guess, true in zip(estimate, spent.values(), strict=True))


@pytest.mark.parametrize("seeds", ["zero_shot,few_shot_4", "few_shot_4,ace"])
def test_the_estimate_is_within_a_factor_of_two_once_the_seeds_are_done(user, seeds):
    tickets("tickets", train=40, search=20)
    done = user.search(*PRICED, f"seeds=[{seeds}]", "budget.iterations=2", "budget.usd=5000")
    first, after_the_seeds, _ = estimates(done.err)
    assert done.err.index("Estimate: ") < done.err.index("0001-")
    assert 0.5 < first[0] / done.json["spent"]["calls"] < 2
    assert within(2, after_the_seeds, done.json["spent"])


def test_a_paid_search_has_a_cap_by_default(user):
    assert "capped at $25" in user.search("model.price.input=1", "model.price.output=2").err


def test_the_estimate_is_revised_when_replies_turn_out_long(user):
    user.server.script = lambda body: "think " * 500 + "\n" + colour_model(body)
    done = user.search(*PRICED, "budget.iterations=1", "budget.usd=5000")
    first, revised = estimates(done.err)
    assert not within(2, first, done.json["spent"])
    assert within(2, revised, done.json["spent"])


def test_a_seed_that_cannot_learn_from_placeholders_is_still_counted(user):
    learn = "for example in examples:\n    assert ctx.llm(example.input).text in ctx.task.labels"
    Path("strict.py").write_text(harness("return ctx.llm(input).text", learn))
    done = user.search(*PRICED, "seeds=[strict.py]", "budget.usd=5000")
    assert estimates(done.err)[0][0] == done.json["spent"]["calls"]


def test_a_derived_cap_covers_the_work_and_running_again_does_not_raise_it(user):
    def cap(done):
        return int(re.search(r"capped at \$([\d,]+)", done.err)[1].replace(",", ""))

    settings = [*PRICED, "budget.usd=estimate", "model.max_tokens=20"]
    user.server.script = lambda body: Http(401)
    stopped = user.search(*settings, "budget.iterations=1")
    user.server.script = colour_model
    searched = user.search(*settings, "budget.iterations=1")
    assert searched.json["stopped_at"] is None
    assert cap(searched) == pytest.approx(2 * estimates(searched.err)[0][2], abs=1.1)
    assert cap(stopped) == cap(searched)
    tested = user("test", "--json")
    assert tested.json["spent_by"]["model"]["usd"] < cap(tested)


def test_the_test_s_estimate_counts_the_judge(user, mind):
    rows = "".join(f"Prove fact {number}.,,By induction on {number}.\n" for number in range(20))
    Path("proofs.csv").write_text(f"problem,answer,solution\n{rows}")
    user.data = ["task=math", "data=file", "data.path=proofs.csv", "task.judge=claude-sonnet-4-6"]
    mind.script = lambda body: "Verdict: correct"
    priced = [f"task.judge.base_url={mind.url}", "seeds=[zero_shot]", "budget.usd=estimate", "model.price.input=0"]
    assert user.search(*priced, "model.price.output=0").json["stopped_at"] is None
    tested = user("test", "--json")
    assert estimates(tested.err)[0][0] == sum(cost["calls"] for cost in tested.json["spent_by"].values())
    assert tested.json["spent_by"]["judge"]["calls"] > 0


def test_the_time_left_follows_the_measured_pace():
    now = [0]
    pace = Pace(lambda: now[0])
    pace.plan(work_left=10, pause_seconds=100)
    pace.start(examples=50, work=1)
    pace.advance(0)
    assert pace.seconds_left() is None
    now[0] = 30
    pace.advance(25)
    assert pace.seconds_left() == pytest.approx(9.5 * 60 + 100)
