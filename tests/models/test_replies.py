"""What providers really send is made sense of in one place: parts, reasoning, stops, refusals and errors."""

import json
import ssl
import subprocess
import time
from contextlib import closing

import pytest
from scripted import Http, Say, Server, chat_response, text_of
from support import events, harness, trace

from metaharness.errors import Outage, Rejected
from metaharness.harness import Reply
from metaharness.models import failures, replies
from metaharness.models.base import Completion, Request, TransientError, Usage

ONE_CALL = harness("return ctx.llm(input).text")


def request(prompt="Hi"):
    return Request(messages=[{"role": "user", "content": prompt}], max_tokens=9, temperature=0)


def read(choice):
    return replies.from_chat_completion({"choices": [choice]}, request(), ()).reply


def use_anthropic(user, monkeypatch, url=None):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    user.model = ["model=anthropic", f"model.base_url={url or user.server.url}"]


@pytest.mark.fast
@pytest.mark.parametrize(
    "message",
    [
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
                {"type": "text", "text": "red"},
            ]
        },
        {"content": [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "r"}, "ed"]},
        {"content": [{"type": "reasoning", "summary": [{"text": "hm"}]}, {"type": "output_text", "text": "red"}]},
        {"content": "red", "reasoning_content": "hm"},
    ],
)
def test_the_text_is_the_reply_and_the_rest_is_its_reasoning(message):
    reply = read({"message": message})
    assert reply.text == "red"
    assert reply.reasoning == "hm"


@pytest.mark.fast
@pytest.mark.parametrize(
    ("reported", "meant"),
    [
        ("content_filter", "refusal"),
        ("content_filter: RECITATION", "refusal"),
        ("SAFETY", "refusal"),
        ("MAX_TOKENS", "length"),
        ("model_length", "length"),
    ],
)
def test_a_finish_reason_needs_no_message(reported, meant):
    assert read({"finish_reason": reported}).finish_reason == meant


@pytest.mark.fast
@pytest.mark.parametrize(
    ("text", "visible", "reasoning"),
    [
        ("<think>hm</think>\n\nred", "red", "hm"),
        ("[THINK]hm[/THINK]red", "red", "hm"),
        (" <thought>\nhm\n</thought> red", "red", "hm"),
        ("<thinking>hm</thinking>red", "red", "hm"),
        ("hm\n</think>\nred", "red", "hm"),
        ("<think>hm, and", "", "hm, and"),
        ("<think>a</think>red<think>b</think>", "red", "a\nb"),
        ("<think>```python\nbad()</think>```python\ngood()\n```", "```python\ngood()\n```", "```python\nbad()"),
        ("Split at '</think>'.", "Split at '</think>'.", ""),
        (
            "```python\nre.sub(r'<think>.*</think>', '', x)\n```",
            "```python\nre.sub(r'<think>.*</think>', '', x)\n```",
            "",
        ),
        ('{"note": "a <thought> tag", "n": 1}', '{"note": "a <thought> tag", "n": 1}', ""),
        ("  red", "  red", ""),
    ],
)
def test_reasoning_between_tags_is_moved_out_of_the_text(text, visible, reasoning):
    reply = replies.with_reasoning_apart(Completion(Reply(text), Usage()), request()).reply
    assert reply.text == visible
    assert reply.reasoning == reasoning


@pytest.mark.fast
def test_tags_that_the_prompt_asks_for_stay():
    completion = Completion(Reply("<reasoning>hm</reasoning>red"), Usage())
    assert replies.with_reasoning_apart(completion, request("Use <reasoning> tags.")) == completion


@pytest.mark.fast
@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"message": "slow down", "code": 429}, TransientError),
        ({"message": "oops", "type": "server_error"}, TransientError),
        ({"type": "overloaded_error"}, TransientError),
        ({"message": "bad", "type": "invalid_request_error"}, Rejected),
        ({"message": "This model's maximum context length is 8 tokens"}, Rejected),
        ({"message": "no", "code": "invalid_api_key"}, Outage),
        ({"message": "no", "code": "insufficient_quota"}, Outage),
        ({"message": "Your input was flagged for violence", "code": 403}, Rejected),
        ("Rate limit reached", TransientError),
    ],
)
def test_an_error_with_status_200_is_the_error_that_it_names(error, kind):
    assert type(failures.from_http(200, {}, json.dumps({"error": error}), "key")) is kind


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_such_an_error_reaches_the_user_with_its_cause(user, monkeypatch, provider):
    if provider == "anthropic":
        use_anthropic(user, monkeypatch)
    user.server.script = lambda body: Http(200, '{"error": {"message": "Top up, please", "code": 402}}')
    stopped = user.eval(ONE_CALL)
    assert stopped.code == 3
    assert "Top up, please" in stopped.err


def test_a_filtered_example_is_refused_alone_and_not_cached(user):
    filtered = chat_response({"finish_reason": "content_filter: RECITATION"})
    user.server.script = lambda body: filtered if "6000" in text_of(body) else "<think>hm</think>red"
    first = user.eval(ONE_CALL).json
    assert events(first, "llm")[0]["reply"]["finish_reason"] == "refusal"
    assert trace(first, "0004")[-1]["answer"] == "red"
    user.server.script = lambda body: "red"
    assert trace(user.eval(ONE_CALL).json)[-1]["score"] == 1
    assert len(user.server.requests) == 7


def test_stops_apply_to_the_visible_text_of_a_model_that_reasons(user):
    def matches_stops_in_its_reasoning(body):
        return Say(None, reasoning="First") if body.get("stop") else Say("\n\nred\nand more", reasoning="First\nthen")

    user.server.script = matches_stops_in_its_reasoning
    result = user.eval(harness("return ctx.llm(input, stop='\\n').text"), "model.concurrency=1").json
    assert trace(result)[-1]["answer"] == "red"
    assert len(user.server.requests) == 6 + 1


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_stops_that_a_provider_refuses_still_apply(user, monkeypatch, provider):
    if provider == "anthropic":
        use_anthropic(user, monkeypatch)

    def strict_server(body):
        refuses = len(body.get("stop", [])) > 4 or "\n" in body.get("stop_sequences", [])
        return Http(400) if refuses else "red\nblue"

    user.server.script = strict_server
    result = user.eval(harness("return ctx.llm(input, stop=['1', '2', '3', '4', '\\n']).text")).json
    assert trace(result)[-1]["answer"] == "red"


def test_the_name_of_the_limit_is_learnt_from_a_refusal(user):
    refusal = (
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    )
    user.server.script = lambda body: Http(400, json.dumps({"error": refusal})) if "max_tokens" in body else "red"
    assert user.eval(ONE_CALL, "model.max_tokens=7").json["failed"] == 0
    assert user.server.requests[-1]["max_completion_tokens"] == 7


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_query_of_an_address_is_kept(user, monkeypatch, provider):
    user.model[-1] = f"model.base_url={user.server.url}/v1/?api-version=2026-01-01"
    if provider == "anthropic":
        use_anthropic(user, monkeypatch, f"{user.server.url}?api-version=2026-01-01")
    assert user.eval(ONE_CALL).json["calls"] == 6
    assert set(user.server.queries) == {"api-version=2026-01-01"}


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_private_certificate_is_named_and_can_be_trusted(user, monkeypatch, provider):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain("cert.pem", "key.pem")
    with closing(Server(ssl_context=context)) as server:
        user.model[-1] = f"model.base_url={server.url}/v1"
        if provider == "anthropic":
            use_anthropic(user, monkeypatch, server.url)
        message = user.eval(ONE_CALL).mistake
        assert "certificate" in message
        assert "SSL_CERT_FILE" in message
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        assert user.eval(ONE_CALL).json["calls"] == 6


def test_a_wait_beyond_the_patience_is_announced_and_kept(user):
    times = []

    def script(body):
        times.append(time.monotonic())
        return Http(429, headers={"retry-after": "2"}) if len(times) == 1 else "red"

    user.server.script = script
    done = user.eval(ONE_CALL, "model.patience=0.5")
    assert done.json["calls"] == 6
    assert "Waiting 2 seconds" in done.err
    assert times[-1] - times[0] >= 2


def test_a_temperature_that_was_not_sent_is_not_recorded(user, monkeypatch):
    use_anthropic(user, monkeypatch)
    assert events(user.eval(ONE_CALL).json, "llm")[0]["temperature"] is None


LONG_PROMPT = harness("return ctx.llm('word ' * 900 + input).text")


def test_a_prompt_that_the_server_cuts_stops_the_run_with_the_fix(user):
    user.server.count = lambda text: min(512, len(text.split()))
    stopped = user.eval(LONG_PROMPT)
    assert stopped.code == 3
    assert "OLLAMA_CONTEXT_LENGTH" in stopped.err
    assert "model.window=512" in stopped.err

    knowing_the_window = user.eval(LONG_PROMPT, "model.window=512").json
    assert knowing_the_window["failed"] == 6
    assert "too long" in knowing_the_window["commonest_error"]


def test_ollama_is_checked_even_where_little_was_cut(user):
    user.server.owner = "library"
    user.server.count = lambda text: min(890, len(text.split()))
    assert user.eval(LONG_PROMPT).code == 3


@pytest.mark.parametrize("count", [lambda text: 500, lambda text: len(text.split()) // 2])
def test_a_server_that_only_counts_oddly_is_not_taken_to_cut(user, count):
    user.server.count = count
    assert user.eval(LONG_PROMPT).json["failed"] == 0
