"""Tests of how harnesses and proposers learn the size of the model's window, and of how tokens are counted."""

import os
from pathlib import Path

import pytest
from scripted import Http, text_of
from support import harness, mirror, trace


def serve_as_vllm(server, window, count):
    """Make `server` count tokens with `count`, and refuse a prompt that fills its window, as vLLM does."""
    server.owner = "vllm"
    server.window = window
    server.count = count
    server.script = lambda body: Http(400, "maximum context length") if count(text_of(body)) >= window else "red"


def test_a_harness_gets_the_server_s_window_and_counts(user):
    serve_as_vllm(user.server, 400, len)
    solve = "return f\"{ctx.window} {ctx.count_tokens('abcde')} {len(ctx.fit(['x' * 70] * 9, ''.join))}\""
    assert trace(user.eval(harness(solve)).json)[-1]["answer"] == "400 5 4"
    assert trace(user.eval(harness(solve), "model.window=800").json)[-1]["answer"] == "800 5 8"
    assert user.server.requests == []


def test_a_server_that_counts_the_longest_reply_too_is_asked_for_a_shorter_one(user):
    serve_as_vllm(user.server, 400, len)
    too_long = Http(400, "maximum context length")
    user.server.script = lambda body: too_long if len(text_of(body)) + body["max_tokens"] > 400 else "red"
    assert user.eval(harness("return ctx.llm('x' * 300).text")).json["failed"] == 0
    assert user.server.requests[-1]["max_tokens"] == 100


def test_the_skill_gives_the_window_and_says_how_to_count_tokens(user):
    serve_as_vllm(user.server, 4321, len)
    folder = user("ask", *user.data, *user.model, "seeds=[zero_shot]", "--json").json["folder"]
    skill = Path(folder, "SKILL.md").read_text()
    assert "4,321" in skill
    assert "count_tokens" in skill


@pytest.mark.parametrize("owner", ["vllm", "one that cannot count"])
@pytest.mark.parametrize("seed", ["label_primed", "few_shot_all"])
def test_chinese_prompts_fit_the_paper_s_window(user, seed, owner):
    os.environ["METAHARNESS_MIRROR"] = str(mirror())
    serve_as_vllm(user.server, 32_768, len)  # A token for each character, which is more than gpt-oss needs.
    user.server.owner = owner
    result = user("eval", seed, "data=lawbench", "data.sample.search=12", *user.model, "--json").json
    assert result["failed"] == 0
    assert result["context_tokens"] > 10_000
