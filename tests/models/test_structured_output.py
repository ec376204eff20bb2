"""`response_format`, `logprobs` and `choices` on remote providers, and what is said where one lacks them."""

import json

import pytest
from scripted import Http, chat_response
from support import events, harness

SCHEMA = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
WITH_SCHEMA = harness(f"return json.loads(ctx.llm(input, response_format={SCHEMA}).text)['colour']", head="import json")
WITH_CHOICES = harness("return ctx.llm(input, choices=['red', 'blue']).text")


@pytest.fixture(params=["openai", "anthropic"])
def schema_in(request, user, monkeypatch):
    """Choose a provider, and return the function that finds the schema in one of its requests."""
    if request.param == "openai":
        return lambda body: body["response_format"]["json_schema"]["schema"]
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    user.model = ["model=anthropic", f"model.base_url={user.server.url}"]
    return lambda body: body["output_config"]["format"]["schema"]


def test_a_schema_reaches_the_provider(user, schema_in):
    user.server.script = lambda body: json.dumps(dict.fromkeys(schema_in(body)["properties"], "red"))
    result = user.eval(WITH_SCHEMA).json
    assert events(result, "result")[0]["answer"] == "red"
    assert result["dropped"] == []


def test_choices_go_through_a_schema(user, schema_in):
    user.server.script = lambda body: json.dumps({"answer": schema_in(body)["properties"]["answer"]["enum"][1]})
    result = user.eval(WITH_CHOICES).json
    assert events(result, "result")[0]["answer"] == "blue"
    assert result["dropped"] == []


@pytest.mark.parametrize(("code", "parameter"), [(WITH_CHOICES, "choices"), (WITH_SCHEMA, "response_format")])
def test_a_refused_schema_is_dropped_and_shown_in_the_notes(user, schema_in, code, parameter):
    def script(body):
        if "response_format" in body:
            return Http(400, '{"error": {"message": "response_format is not supported with this model"}}')
        if "output_config" in body:
            return Http(400, '{"error": {"message": "This model does not support output format."}}')
        return '{"colour": "red"}'

    user.server.script = script
    result = user.eval(code).json
    assert result["failed"] == 0
    assert result["dropped"] == [parameter]
    assert f"the provider dropped {parameter}" in user("eval", "mine.py", *user.data, *user.model).out


def test_logprobs_come_back_or_are_listed_as_dropped(user):
    def script(body):
        alternatives = [{"token": "blue", "logprob": -2.5, "bytes": None}] * body["top_logprobs"]
        logprobs = {"content": [{"token": "red", "logprob": -0.1, "top_logprobs": alternatives}]}
        return chat_response({"message": {"content": "red"}, "finish_reason": "stop", "logprobs": logprobs})

    user.server.script = script
    result = user.eval(harness("return str(ctx.llm(input, logprobs=2).logprobs[0]['top_logprobs'])")).json
    assert events(result, "result")[0]["answer"] == str([{"token": "blue", "logprob": -2.5}] * 2)
    assert user.server.requests[0]["logprobs"] is True

    user.server.script = lambda body: "red"
    assert user.eval(harness("return ctx.llm(input, logprobs=True).text")).json["dropped"] == ["logprobs"]
