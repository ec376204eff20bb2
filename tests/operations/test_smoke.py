"""Tests of `metaharness smoke`, which tries each part of a search at a small size and projects the full cost."""

import json
from pathlib import Path

import pytest
from scripted import Http, Server, colour_model
from support import harness, tickets

PRICED = ["model.price.input=1", "model.price.output=2"]


@pytest.fixture
def smoke(user):
    """Return a function that runs `metaharness smoke` with further overrides."""
    tickets("tickets", train=90, search=60, test=60)
    return lambda *overrides: user("smoke", *user.data, *user.model, "seeds=[zero_shot,few_shot_4]", *overrides)


def statuses(done):
    """Return the status of each part, from the first two columns of the table that the command printed."""
    rows = done.out.splitlines()[1:7]
    return {row[13:24].strip(): row[:13].strip() for row in rows}


def test_it_passes_and_projects_the_full_search_within_a_factor_of_two(smoke, user):
    settings = [*PRICED, "seeds=[few_shot_4,few_shot_all,ace]", "budget.iterations=2", "racing=false"]
    outcome = smoke(*settings, "--json").json
    assert {part["status"] for part in outcome["parts"].values()} == {"passed"}
    assert Path(outcome["parts"]["report"]["detail"]).is_file()
    smoke_calls = len(user.server.requests)

    spent = user.search(*settings).json["spent"]
    projection = outcome["projection"]
    assert smoke_calls < spent["calls"] / 3
    assert 0.5 < projection["model_calls"] / spent["calls"] < 2
    least_usd, _ = projection["search_usd"]
    assert 0.5 < least_usd / spent["usd"] < 2
    test_usd = user("test", "--json").json["spent_by"]["model"]["usd"]
    assert 0.5 < projection["test_usd"] / test_usd < 2


def test_the_projected_hours_include_the_time_that_the_server_would_take(smoke, user):
    user.server.delay = 0.3
    projection = smoke("budget.iterations=50", "racing=false", "model.concurrency=8", "--json").json["projection"]
    low, high = (3600 * hours for hours in projection["search_hours"])
    assert projection["model_calls"] * 0.3 / 10 <= low <= high  # Ten examples are in work at once.


def test_it_replays_nothing_and_leaves_the_latest_run_as_it_was(smoke, user):
    assert user.search().code == 0
    user.server.requests.clear()
    first = smoke()
    calls = len(user.server.requests)
    assert first.code == 0
    assert "The full search, of 20 iterations" in first.out
    assert smoke().code == 0
    assert len(user.server.requests) == 2 * calls
    assert Path("runs/LATEST").read_text() == "run"


def test_a_server_that_is_down_fails_the_set_up(smoke):
    stopped = Server()
    stopped.close()
    done = smoke(f"model.base_url={stopped.url}/v1")
    assert done.code == 2
    assert statuses(done)["set-up"] == "failed"
    assert statuses(done)["seeds"] == "not reached"
    assert list(Path("runs/smoke-tests").iterdir()) == []


def test_a_seed_that_overflows_the_window_fails_the_seeds(smoke, user):
    def small_window(body):
        if len(str(body)) > 400:
            return Http(400, "maximum context length")
        return colour_model(body)

    user.server.script = small_window
    done = smoke("seeds=[zero_shot,few_shot_16]")
    assert done.code == 2
    assert statuses(done)["seeds"] == "failed"
    assert "errors in few_shot_16" in done.out


def test_a_proposer_that_writes_nothing_fails_alone(smoke, user):
    done = smoke(*user.proposer("assert 'only tests the set-up' in open('SKILL.md').read()"))
    assert done.code == 2
    assert "wrote no .py file" in done.out
    assert list(statuses(done).values()) == ["passed", "passed", "failed", "not reached", "passed", "passed"]


def test_a_proposer_that_never_stops_is_held_to_its_share_of_the_cap(smoke, user, mind):
    prices = [*PRICED, "proposer.model.price.input=10", "proposer.model.price.output=10"]
    program = f"write('early', {harness('return ctx.llm(input).text')!r})\nwhile True: think(5000)"
    outcome = smoke(*user.proposer(program), *mind.openai, *prices, "budget.usd=1000", "smoke.usd=1", "--json").json
    assert 0.2 < outcome["usd"] <= 0.6
    assert outcome["parts"]["test"]["status"] == "passed"


@pytest.mark.parametrize("limit", ["budget.usd=0.05", "budget.usd=null smoke.usd=0.05"])
def test_the_lower_cap_holds_and_no_cap_on_the_search_does_not_lift_it(smoke, user, limit):
    done = smoke("model.price.input=100", "model.price.output=100", "model.max_tokens=5", *limit.split(), "--json")
    outcome = json.loads(done.out)
    assert outcome["passed"] is False
    assert outcome["usd"] <= 0.05
    assert "capped at $0.03" in done.err


def test_it_warns_of_a_cap_below_the_projection_and_proposes_only_if_the_search_would(smoke):
    prices = ["model.price.input=1000", "model.price.output=1000", "model.max_tokens=5"]
    done = smoke(*prices, "seeds=[zero_shot]", "budget.iterations=0", "budget.usd=1")
    assert done.code == 0
    assert "proposer" not in done.out
    assert "would stop at its cap of $1." in done.out
