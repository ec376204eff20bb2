"""Tests of the gateway, through the real OpenAI and Anthropic clients: retries, cache, options and spending caps."""

import itertools
import json
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Http, Say, Server, text_of
from support import events, harness, trace

ONE_CALL = harness("return ctx.llm(input).text")


@pytest.fixture
def claude(user, monkeypatch):
    """Make the user reach the scripted model through Anthropic's API."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    user.model = ["model=anthropic", f"model.base_url={user.server.url}"]


@pytest.fixture(params=["openai", "anthropic"])
def each_provider(request):
    """Run the test once through OpenAI's API and once through Anthropic's."""
    if request.param == "anthropic":
        request.getfixturevalue("claude")


def failing_first(times, fault):
    """Return a script that fails each prompt `times` times, and then answers it."""
    seen = Counter()

    def script(body):
        seen[text_of(body)] += 1
        return fault if seen[text_of(body)] <= times else "red"

    return script


def test_reasoning_that_uses_up_the_tokens_is_an_empty_truncated_answer(user, each_provider):
    user.server.script = lambda body: Say(None, finish="length", reasoning="let me think")
    result = user.eval(ONE_CALL).json
    assert result["score"] == 0
    assert result["failed"] == 0
    assert result["truncated"] == 6
    assert len(user.server.requests) == 6
    assert events(result, "llm")[0]["reply"]["text"] == ""


@pytest.mark.parametrize(
    "fault", [Http(200, "<html>"), Http(200, ""), Http(200, '{"choices": []}'), Say(""), Http(500), Http(529)]
)
def test_a_bad_reply_is_retried_and_never_cached(user, each_provider, fault):
    user.server.script = failing_first(1, fault)
    for _ in range(2):
        assert trace(user.eval(ONE_CALL).json)[-1]["answer"] == "red"
    assert len(user.server.requests) == 12


@pytest.mark.parametrize("options", ["", ", stop='x'"])
def test_replies_that_stay_empty_are_not_inherited_by_another_run(user, options):
    code = harness(f"return ctx.llm(input{options}).text")
    user.server.script = lambda body: "" if "ticket" in text_of(body) else "OK"
    assert user.eval(code).json["score"] == 0
    user.server.script = lambda body: "red"
    assert trace(user.eval(code).json)[-1]["answer"] == "red"


@pytest.mark.parametrize("fault", [Http(400), Say("")])
def test_a_server_that_fails_every_request_is_not_scored_against_the_harness(user, fault):
    user.server.script = lambda body: fault
    stopped = user.search("seeds=[zero_shot]")
    assert stopped.code == 3
    assert "fails even a plain request" in stopped.err
    user.server.script = lambda body: "red"
    assert user.search("seeds=[zero_shot]").json["best"]["score"] == pytest.approx(1 / 3)


def test_a_request_that_a_healthy_server_refuses_is_the_harness_s_fault(user):
    user.server.script = lambda body: Http(400) if "6000" in text_of(body) else "red"
    assert user.eval(ONE_CALL).json["failed"] == 1


def test_two_servers_with_one_model_name_share_no_replies(user):
    assert user.eval(ONE_CALL).code == 0
    with closing(Server(lambda body: "other")) as other:
        assert trace(user.eval(ONE_CALL, f"model.base_url={other.url}/v1").json)[-1]["answer"] == "other"


def test_calls_that_time_out_count_towards_the_cap(user):
    user.server.delay = 5
    done = user.search("seeds=[zero_shot]", "model.timeout=0.2", "model.max_tokens=100", "budget.tokens=2000").json
    assert done["stopped_at"] == "budget.tokens=2000"
    assert done["spent"]["calls"] == len(user.server.requests)


def test_a_rate_limited_call_waits_as_long_as_the_server_asks_and_then_succeeds(user, each_provider):
    rate_limited = failing_first(3, Http(429, headers={"retry-after": "0.4"}))
    attempt_times = []

    def script(body):
        if "6000" in text_of(body):
            attempt_times.append(time.monotonic())
        return rate_limited(body)

    user.server.script = script
    result = user.eval(ONE_CALL).json
    assert result["failed"] == 0
    assert result["calls"] == 6
    assert result["score"] == pytest.approx(1 / 3)
    assert min(later - earlier for earlier, later in itertools.pairwise(attempt_times)) >= 0.4


def test_an_outage_leaves_examples_pending_even_if_the_harness_catches_it(user):
    Path("catch_all.py").write_text(harness("try: return ctx.llm(input).text\nexcept BaseException: return 'red'"))
    user.server.script = lambda body: Http(503) if "6003" in text_of(body) else "green"
    stopped = user.search("seeds=[catch_all.py]", "model.patience=0.5")
    assert stopped.code == 3
    assert "metaharness search run=run" in stopped.err
    candidate = user.top()["catch_all"]
    assert candidate["status"] == "pending"
    assert candidate["score"] is None
    user.server.script = lambda body: "green"
    assert user("search", "run=run", "--json").json["best"]["score"] == pytest.approx(1 / 3)


def test_thirty_samples_differ_and_are_replayed_with_their_traces(user):
    numbers = itertools.count()
    user.server.script = lambda body: f"sample-{next(numbers)}"
    code = harness("return ' '.join(r.text for r in ctx.llm_many([{'prompt': 'roll', 'temperature': 1}] * 30))")
    first = user.eval(code).json
    again = user.eval(code).json
    assert len(set(trace(first)[-1]["answer"].split())) == 30
    assert len(user.server.requests) == 180
    assert trace(again)[:-1] == trace(first)[:-1]  # The result's seconds include the harness's own, which vary.
    assert trace(again)[-1]["answer"] == trace(first)[-1]["answer"]
    assert again["calls"] == 180
    assert again["context_tokens"] == 30


@pytest.mark.parametrize("change", ["model.name=other", "seed=1", "model.extra.reasoning_effort=high"])
def test_another_model_or_seed_gets_fresh_replies(user, change):
    assert user.eval(ONE_CALL).code == 0
    assert user.eval(ONE_CALL, change).code == 0
    assert len(user.server.requests) == 12


def test_concurrency_is_used_and_never_exceeded(user):
    user.server.delay = 0.3
    assert user.eval(harness("ctx.llm_many([input] * 2)\nreturn ''"), "model.concurrency=4").code == 0
    assert user.server.most_in_flight == 4


def test_choices_go_to_vllm_and_are_dropped_elsewhere(user):
    code = harness("return ctx.llm(input, choices=['red', 'blue']).text")
    assert events(user.eval(code).json, "llm")[0]["dropped"] == ["choices"]
    user.server.owner = "vllm"
    assert "dropped" not in events(user.eval(code, "seed=1").json, "llm")[0]
    assert user.server.requests[-1]["structured_outputs"] == {"choice": ["red", "blue"]}


def test_a_parameter_that_the_server_refuses_is_dropped(user):
    refusal = {"error": {"message": "Unsupported value: 'temperature'", "param": "temperature"}}
    user.server.script = lambda body: Http(400, json.dumps(refusal)) if "temperature" in body else "red"
    assert events(user.eval(ONE_CALL).json, "llm")[0]["dropped"] == ["temperature"]


def test_tools_and_images_make_the_round_trip(user, each_provider):
    user.server.script = lambda body: "red" if "found it" in text_of(body) else Say(None, [("look", {"at": "this"})])
    solve = """
        tools = [{'type': 'function', 'function': {'name': 'look', 'parameters': {'type': 'object'}}}]
        image = {'type': 'image_url', 'image_url': {'url': 'data:image/png;base64,QUJD'}}
        messages = [{'role': 'system', 'content': 'Be brief.'}, {'role': 'user', 'content': [image]}]
        reply = ctx.llm(messages, tools=tools)
        [call] = reply.tool_calls
        messages += [reply.message, {'role': 'tool', 'tool_call_id': call['id'], 'content': 'found it'}]
        return call['function']['arguments'] + ctx.llm(messages, tools=tools).text
    """
    assert trace(user.eval(harness(solve)).json)[-1]["answer"] == '{"at": "this"}red'
    last_request = json.dumps(user.server.requests[-1])
    assert "QUJD" in last_request
    assert "Be brief." in last_request
    assert "look" in last_request


def test_anthropic_is_priced_and_capped_by_default(user, claude):
    done = user.search("seeds=[zero_shot]")
    input_tokens = sum(len(text_of(body).split()) for body in user.server.requests)
    output_tokens = 6
    usd = (input_tokens * 1 + output_tokens * 5) / 1e6
    assert done.json["spent"] == {"calls": 6, "tokens": input_tokens + output_tokens, "usd": pytest.approx(usd)}
    assert "capped at $25" in done.err
    assert "temperature" not in user.server.requests[0]


def test_a_dollar_cap_with_no_known_price_is_refused(user, claude):
    assert "model.price.input" in user.search("model.name=claude-unheard-of").mistake
    assert user.server.requests == []


def test_an_unknown_price_is_never_shown_as_zero(user):
    assert "model.price.input" in user.search("budget.usd=5").mistake
    assert user.search().json["spent"]["usd"] is None


PRICED = ["model.price.input=1000", "model.price.output=1000", "model.max_tokens=5"]  # A tenth of a cent a token.


def test_a_budget_that_ends_in_mid_evaluation_keeps_what_was_paid_for(user):
    solve = """
        ctx.llm(input)
        for _ in range(4):
            ctx.llm('word ' * 40)
        return 'red'
    """
    Path("costly.py").write_text(harness(solve))
    user.server.delay = 0.05
    settings = [*PRICED, "seeds=[zero_shot,costly.py]"]
    first = user.search(*settings, "budget.usd=0.8").json
    assert first["stopped_at"] == "budget.usd=0.8"
    assert 0.4 < first["spent"]["usd"] <= 0.8
    assert first["spent"]["calls"] == len(user.server.requests)
    assert first["best"]["name"] == "zero_shot"
    costly = user.top()["costly"]
    assert costly["status"] == "stopped"
    assert costly["score"] is None

    assert user.search(*settings, "budget.usd=5").json["stopped_at"] is None
    assert len(user.server.requests) == 6 + 30


def test_a_budget_too_small_for_the_seeds_and_a_proposal_is_refused_before_spending(user):
    refused = user.search(*PRICED, "budget.usd=0.3", "budget.iterations=1")
    assert "cannot cover the seeds and one proposal" in refused.mistake
    assert "budget.tokens=50" in user.search("budget.tokens=50").mistake
    assert "budget.tokens=4000" in user.search("budget.tokens=4000").mistake  # Less than one longest reply.
    assert user.server.requests == []
    assert not Path("run").exists()


def test_a_time_cap_stops_the_search(user):
    user.server.delay = 5
    done = user.search("budget.hours=0.0006", "model.concurrency=2").json
    assert done["stopped_at"] == "budget.hours=0.0006"
    assert done["spent"]["calls"] == len(user.server.requests)


def test_concurrency_falls_by_itself_under_429s(user):
    refused = []

    def crowded(body):
        if user.server.in_flight > 4:
            refused.append(body)
            return Http(429)
        return "red"

    user.server.script = crowded
    user.server.delay = 0.02
    result = user.eval(harness("ctx.llm_many([input] * 30)\nreturn ''"), "model.concurrency=64").json
    assert result["calls"] == 180
    assert result["failed"] == 0
    assert len(refused) < 180


def test_replicas_share_the_load_and_one_may_fail(user):
    four_calls = harness("ctx.llm_many([input] * 4)\nreturn ''")
    nine_calls = harness("ctx.llm_many([input] * 9)\nreturn ''")
    with closing(Server()) as replica:
        user.server.delay = 0.05
        replica.delay = 0.05
        setting = f"model.replicas=[{replica.url}/v1]"
        assert user.eval(four_calls, setting).json["calls"] == 24
        assert 8 <= len(replica.requests) <= 16
        replica.script = lambda body: Http(503)
        assert user.eval(nine_calls, setting).json["calls"] == 54
