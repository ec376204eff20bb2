"""The estimate of a search's bill is close to what is spent, and a cap can be derived from it."""

import re
from pathlib import Path

import pytest
from scripted import Http, colour_model
from support import harness, tickets

PRICES = ["model.price.input=1000", "model.price.output=2000"]
ESTIMATE = re.compile(r"[Ee]stimate: (?P<calls>[\d,]+) calls, (?P<tokens>[\d,]+) tokens and \$(?P<usd>[\d,.]*\d)")


def estimates_in(log):
    """Return the calls, tokens and dollars of each estimate that a command printed, in order."""
    return [
        {unit: float(number.replace(",", "")) for unit, number in match.groupdict().items()}
        for match in ESTIMATE.finditer(log)
    ]


def cap_in(log):
    return int(re.search(r"capped at \$([\d,]+)", log)[1].replace(",", ""))


def is_within_a_factor_of_two(estimate, spent):
    assert estimate.keys() == spent.keys()
    return all(0.5 < estimate[unit] / spent[unit] < 2 for unit in spent)


@pytest.mark.parametrize("seeds", ["zero_shot,few_shot_4", "few_shot_4,ace"])
def test_the_estimate_is_within_a_factor_of_two_once_the_seeds_are_done(user, seeds):
    tickets("tickets", train=40, search=20)
    search = user.search(*PRICES, f"seeds=[{seeds}]", "budget.iterations=2", "budget.usd=5000")
    first, after_the_seeds, _ = estimates_in(search.err)
    spent = search.json["spent"]
    assert search.err.index("Estimate: ") < search.err.index("0001-")  # It comes before the first seed's result.
    assert 0.5 < first["calls"] / spent["calls"] < 2
    assert is_within_a_factor_of_two(after_the_seeds, spent)


def test_a_paid_search_has_a_cap_by_default(user):
    assert "capped at $25" in user.search("model.price.input=1", "model.price.output=2").err


def test_the_estimate_is_revised_when_replies_turn_out_long(user):
    user.server.script = lambda body: "think " * 500 + "\n" + colour_model(body)
    search = user.search(*PRICES, "budget.iterations=1", "budget.usd=5000")
    first, revised = estimates_in(search.err)
    assert not is_within_a_factor_of_two(first, search.json["spent"])
    assert is_within_a_factor_of_two(revised, search.json["spent"])


def test_a_seed_that_cannot_learn_from_placeholders_is_still_counted(user):
    learn = "for example in examples:\n    assert ctx.llm(example.input).text in ctx.task.labels"
    Path("strict.py").write_text(harness("return ctx.llm(input).text", learn))
    search = user.search(*PRICES, "seeds=[strict.py]", "budget.usd=5000")
    assert estimates_in(search.err)[0]["calls"] == search.json["spent"]["calls"]


def test_a_derived_cap_covers_the_work_and_running_again_does_not_raise_it(user):
    settings = [*PRICES, "budget.usd=estimate", "model.max_tokens=20", "budget.iterations=1"]
    user.server.script = lambda body: Http(401)
    failed = user.search(*settings)
    user.server.script = colour_model
    resumed = user.search(*settings)
    assert resumed.json["stopped_at"] is None
    assert cap_in(resumed.err) == pytest.approx(2 * estimates_in(resumed.err)[0]["usd"], abs=1.1)
    assert cap_in(failed.err) == cap_in(resumed.err)

    test = user("test", "--json")
    assert test.json["spent_by"]["model"]["usd"] < cap_in(test.err)


def test_the_test_s_estimate_counts_the_judge(user, mind):
    judge = mind
    judge.script = lambda body: "Verdict: correct"
    rows = "".join(f"Prove fact {number}.,,By induction on {number}.\n" for number in range(20))
    Path("proofs.csv").write_text(f"problem,answer,solution\n{rows}")
    user.data = ["task=math", "data=file", "data.path=proofs.csv", "task.judge=claude-sonnet-4-6"]
    free_model = ["model.price.input=0", "model.price.output=0"]
    search = user.search(f"task.judge.base_url={judge.url}", "seeds=[zero_shot]", "budget.usd=estimate", *free_model)
    assert search.json["stopped_at"] is None

    test = user("test", "--json")
    spent_by = test.json["spent_by"]
    assert estimates_in(test.err)[0]["calls"] == sum(cost["calls"] for cost in spent_by.values())
    assert spent_by["judge"]["calls"] > 0
