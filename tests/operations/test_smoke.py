"""The smoke test of a set-up."""

import json
from pathlib import Path

import pytest
from scripted import Http, Server, colour_model
from support import harness, tickets

PRICED = ["model.price.input=1", "model.price.output=2"]


@pytest.fixture
def smoke(user):
    tickets("tickets", train=90, search=60, test=60)
    return lambda *more: user("smoke", *user.data, *user.model, "seeds=[zero_shot,few_shot_4]", *more)


def statuses(done):
    return {line[13:24].strip(): line[:13].strip() for line in done.out.splitlines()[1:7]}


def test_it_passes_and_projects_the_full_search_within_a_factor_of_two(smoke, user):
    settings = [*PRICED, "seeds=[few_shot_4,few_shot_all,ace]", "budget.iterations=2", "racing=false"]
    rehearsed = smoke(*settings, "--json").json
    assert {part["status"] for part in rehearsed["parts"].values()} == {"passed"}
    assert Path(rehearsed["parts"]["report"]["detail"]).is_file()
    smoke_calls = len(user.server.requests)

    spent = user.search(*settings).json["spent"]
    projection = rehearsed["projection"]
    assert smoke_calls < spent["calls"] / 3
    assert 0.5 < projection["model_calls"] / spent["calls"] < 2
    assert 0.5 < projection["search_usd"][0] / spent["usd"] < 2
    assert 0.5 < projection["test_usd"] / user("test", "--json").json["spent_by"]["model"]["usd"] < 2


def test_the_hours_hold_the_time_that_the_server_would_take(smoke, user):
    user.server.delay = 0.3
    projection = smoke("budget.iterations=50", "racing=false", "model.concurrency=8", "--json").json["projection"]
    low, high = (3600 * hours for hours in projection["search_hours"])
    assert projection["model_calls"] * 0.3 / 10 <= low <= high  # Ten examples are in work at once.


def test_it_replays_nothing_and_leaves_the_latest_run_as_it_was(smoke, user):
    assert user.search().code == 0
    user.server.requests.clear()
    first = smoke()
    calls = len(user.server.requests)
    assert (first.code, "The full search, of 20 iterations" in first.out) == (0, True)
    assert (smoke().code, len(user.server.requests)) == (0, 2 * calls)
    assert Path("runs/LATEST").read_text() == "run"


def test_a_server_that_is_down_fails_the_set_up(smoke):
    stopped = Server()
    stopped.close()
    done = smoke(f"model.base_url={stopped.url}/v1")
    assert (done.code, statuses(done)["set-up"], statuses(done)["seeds"]) == (2, "failed", "not reached")
    assert list(Path("runs/smoke-tests").iterdir()) == []


def test_a_seed_that_overflows_the_window_fails_the_seeds(smoke, user):
    user.server.script = lambda body: (
        Http(400, "maximum context length") if len(str(body)) > 400 else colour_model(body)
    )
    done = smoke("seeds=[zero_shot,few_shot_16]")
    assert (done.code, statuses(done)["seeds"], "errors in few_shot_16" in done.out) == (2, "failed", True)


def test_a_proposer_that_writes_nothing_fails_alone(smoke, user):
    done = smoke(*user.proposer("assert 'only tests the set-up' in open('SKILL.md').read()"))
    assert (done.code, "wrote no .py file" in done.out) == (2, True)
    assert list(statuses(done).values()) == ["passed", "passed", "failed", "not reached", "passed", "passed"]


def test_a_proposer_that_never_stops_is_held_to_its_share_of_the_cap(smoke, user, mind):
    prices = [*PRICED, "proposer.model.price.input=10", "proposer.model.price.output=10"]
    program = f"write('early', {harness('return ctx.llm(input).text')!r})\nwhile True: think(5000)"
    rehearsed = smoke(*user.proposer(program), *mind.openai, *prices, "budget.usd=1000", "smoke.usd=1", "--json").json
    assert 0.2 < rehearsed["usd"] <= 0.6
    assert rehearsed["parts"]["test"]["status"] == "passed"


@pytest.mark.parametrize("limit", ["budget.usd=0.05", "budget.usd=null smoke.usd=0.05"])
def test_the_lower_cap_holds_and_no_cap_on_the_search_does_not_lift_it(smoke, user, limit):
    done = smoke("model.price.input=100", "model.price.output=100", "model.max_tokens=5", *limit.split(), "--json")
    outcome = json.loads(done.out)
    assert (outcome["passed"], outcome["usd"] <= 0.05, "capped at $0.03" in done.err) == (False, True, True)


def test_it_warns_of_a_cap_below_the_projection_and_proposes_only_if_the_search_would(smoke):
    prices = ["model.price.input=1000", "model.price.output=1000", "model.max_tokens=5"]
    done = smoke(*prices, "seeds=[zero_shot]", "budget.iterations=0", "budget.usd=1")
    assert (done.code, "proposer" in done.out, "would stop at its cap of $1." in done.out) == (0, False, True)
