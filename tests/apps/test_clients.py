"""An application keeps its own client, and each of its calls is traced, cached, metered and capped."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from applications import MAIN, PLAIN_CLIENT, answers, first_answer_as_json, write_files
from scripted import Http, Say, replies_so_far, text_of
from support import DOWNLOADS, events, unavailable

ONE_EXAMPLE = "data.sample={search:1}"
PRICE = ["model.price.input=1000", "model.price.output=1000"]
NODE = shutil.which("node")

OPENAI_CALLS = """
import asyncio, openai, pydantic

client = openai.OpenAI()
USER = [{"role": "user", "content": "say hello"}]
PARAMETERS = {"type": "object", "properties": {"id": {"type": "integer"}}}
FUNCTION = {"name": "look_up", "parameters": PARAMETERS}


class Colour(pydantic.BaseModel):
    name: str


def chat_tools():
    tools = [{"type": "function", "function": FUNCTION}]
    with client.chat.completions.stream(model="scripted", messages=USER, tools=tools, tool_choice="required") as stream:
        [call] = stream.get_final_completion().choices[0].message.tool_calls
    function = call.function.to_dict()
    asked = {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]}
    result = {"role": "tool", "tool_call_id": call.id, "content": call.function.arguments}
    return client.chat.completions.create(model="scripted", messages=[*USER, asked, result]).choices[0].message.content


def responses_tools():
    tools = [{"type": "function", **FUNCTION}]
    with client.responses.stream(model="scripted", input="say hello", tools=tools) as stream:
        first = stream.get_final_response()
    [call] = first.output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": call.arguments}
    by_id = client.responses.create(model="scripted", previous_response_id=first.id, input=[result])
    in_full = client.responses.create(model="scripted", input=[*USER, call, result])
    return [by_id.output_text, in_full.output_text]


async def answer(ticket):
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(model="scripted", messages=USER, **streaming)
    parsed_chat = client.chat.completions.parse(model="scripted", messages=USER, response_format=Colour)
    parsed_response = client.responses.parse(model="scripted", input="say hello", text_format=Colour)
    deltas = client.responses.create(model="scripted", instructions="Be kind.", input="say hello", stream=True)
    vectors = client.embeddings.create(model="vectors", input=["a b", "c"])
    awaited = await openai.AsyncOpenAI().chat.completions.create(model="scripted", messages=USER, n=2, top_p=0.5)
    return {
        "chat stream": "".join(chunk.choices[0].delta.content or "" for chunk in chunks),
        "usage": last.usage.total_tokens,
        "chat schema": parsed_chat.choices[0].message.parsed,
        "chat tools": chat_tools(),
        "async": [choice.message.content for choice in awaited.choices],
        "responses stream": "".join(event.delta for event in deltas if event.type == "response.output_text.delta"),
        "responses schema": parsed_response.output_parsed,
        "responses tools": responses_tools(),
        "embeddings": [[len(row.embedding), round(max(row.embedding), 2)] for row in vectors.data],
    }
"""
ANTHROPIC_CALLS = """
import anthropic, pydantic

client = anthropic.Anthropic()
USER = [{"role": "user", "content": "say hello"}]
USUAL = {"model": "scripted", "max_tokens": 50}


class Colour(pydantic.BaseModel):
    name: str


def answer(ticket):
    with client.messages.stream(system="Be kind.", messages=USER, **USUAL) as stream:
        streamed = "".join(stream.text_stream)
    tools = [{"name": "look_up", "input_schema": {"type": "object"}}]
    with client.messages.stream(messages=USER, tools=tools, tool_choice={"type": "any"}, **USUAL) as stream:
        asked = stream.get_final_message()
    [call] = asked.content
    result = {"type": "tool_result", "tool_use_id": call.id, "content": str(call.input["id"])}
    conversation = [*USER, {"role": "assistant", "content": asked.content}, {"role": "user", "content": [result]}]
    return {
        "stream": streamed,
        "stop reason": asked.stop_reason,
        "tools": client.messages.create(messages=conversation, **USUAL).content[0].text,
        "schema": client.messages.parse(messages=USER, output_format=Colour, **USUAL).parsed_output,
        "has a count": client.messages.count_tokens(model="scripted", messages=USER).input_tokens > 0,
    }
"""


def obliging(body):
    """Follow a schema, call the first tool, or repeat a tool's result."""
    if body.get("response_format") or body.get("output_config"):
        return '{"name": "red"}'
    if replies_so_far(body):
        return "found " + text_of(body).splitlines()[-1]
    return Say("", [("look_up", {"id": 7})]) if body.get("tools") else "hello"


def test_openai_s_sdk_works_with_each_api(app, server):
    server.script = obliging
    app.write(OPENAI_CALLS)
    result = app.eval(ONE_EXAMPLE, "app.models=[vectors]").json
    assert first_answer_as_json(result) == {
        "chat stream": "hello",
        "usage": 3,
        "chat schema": {"name": "red"},
        "chat tools": 'found {"id": 7}',
        "async": ["hello", "hello"],
        "responses stream": "hello",
        "responses schema": {"name": "red"},
        "responses tools": ['found {"id": 7}', 'found {"id": 7}'],
        "embeddings": [[64, 0.71], [64, 1.0]],
    }
    assert result["calls"] == len(server.requests) == 11
    assert [body["tool_choice"] for body in server.requests if "tool_choice" in body] == ["required"]
    assert [body["top_p"] for body in server.requests if "top_p" in body] == [0.5, 0.5]
    assert server.embedded == ["c", "a b"]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_anthropic_s_sdk_works_with_either_provider(app, user, server, monkeypatch, provider):
    server.script = obliging
    if provider == "anthropic":
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
        user.model = [
            "model=anthropic",
            "model.name=scripted",
            f"model.base_url={server.url}",
            *PRICE,
            "budget.usd=null",
        ]
    app.write(ANTHROPIC_CALLS)
    assert first_answer_as_json(app.eval(ONE_EXAMPLE).json) == {
        "stream": "hello",
        "stop reason": "tool_use",
        "tools": "found 7",
        "schema": {"name": "red"},
        "has a count": True,
    }
    expected_choice = {"openai": "required", "anthropic": {"type": "any"}}[provider]
    assert [body["tool_choice"] for body in server.requests if "tool_choice" in body] == [expected_choice]


def test_langchain_works_in_the_application_s_own_environment(app):
    uv = Path(sys.executable).with_name("uv")
    app.write("""
        import importlib.util
        from langchain_core.output_parsers import StrOutputParser
        from langchain_core.prompts import ChatPromptTemplate
        from langchain_openai import ChatOpenAI

        assert importlib.util.find_spec("metaharness") is None
        chain = ChatPromptTemplate([("user", "{ticket}")]) | ChatOpenAI(model="scripted") | StrOutputParser()

        def answer(ticket):
            return chain.batch([{"ticket": ticket}] * 2)[0] + " " + "".join(chain.stream({"ticket": ticket}))
    """)
    for words in (["venv", "-p", sys.executable], ["pip", "install", "--compile-bytecode", "langchain-openai"]):
        subprocess.run([uv, *words, "-q"], cwd="app", env=os.environ | DOWNLOADS, check=True)
    app.user.server.script = lambda body: "red"
    result = app.eval("data.sample={search:2}", "app.workers=1").json
    assert answers(result) == ["red red"] * 2
    assert result["calls"] == 6


def test_a_node_program_reads_its_input_and_prints_its_answer(app, server, monkeypatch):
    if NODE is None:
        unavailable("Node is not installed")
    monkeypatch.setenv("PATH", f"{Path(NODE).parent}{os.pathsep}{os.defpath}")
    route = """
        import { readFileSync } from "node:fs";
        import { model } from "settings";

        const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
          method: "POST",
          headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
          body: JSON.stringify({ model, messages: [{ role: "user", content: readFileSync(0, "utf8") }] }),
        });
        console.error("an aside");
        console.log((await response.json()).choices[0].message.content);
    """
    write_files("app", {"route.mjs": route, "node_modules/settings/index.js": 'exports.model = "scripted";'})
    server.script = lambda body: text_of(body).upper()
    app.settings = ["app.path=app", "app.command=node route.mjs"]
    result = app.eval("data.sample={search:2}").json
    assert all(answer.startswith("TICKET 600") for answer in answers(result)), answers(result)
    assert result["calls"] == 2


def test_each_call_is_traced_under_its_example_and_then_replayed(app, server):
    app.answering(
        "return list(ThreadPoolExecutor(3).map(llm, [f'{n} {ticket}' for n in range(3)]))[0]",
        head="from concurrent.futures import ThreadPoolExecutor",
    )
    server.delay = 0.5
    result = app.eval("app.workers=6", *PRICE).json
    for number in range(1, 7):
        [given] = events(result, "input", f"{number:04}")
        prompts = sorted(text_of(call) for call in events(result, "llm", f"{number:04}"))
        assert prompts == [f"{n} {given['text']}" for n in range(3)]
    assert result["usd"] == pytest.approx(3 * 4 / 1000)
    assert 0.5 <= result["seconds"] < 1.4, "calls that ran side by side count once"

    again = app.eval("app.workers=1", *PRICE).json
    assert len(server.requests) == 18
    assert again["score"] == result["score"]
    assert again["seconds"] >= 0.5


def test_an_application_cannot_catch_a_cap(app, server):
    app.answering("""
        while True:
            try:
                llm(ticket)
            except OSError:
                pass
    """)
    result = app.eval("budget.example_calls=3").json
    assert set(answers(result)) == {"over the cap of 3 model calls"}
    assert len(server.requests) == 6 * 3

    server.requests.clear()
    stopped = app.eval("seed=1", "model.max_tokens=5", "budget.usd=0.3", *PRICE)
    assert stopped.code != 0
    assert "budget.usd=0.3" in stopped.err
    assert 0 < len(server.requests) * 3 / 1000 <= 0.3


def test_an_outage_is_not_the_application_s_fault(app, server):
    app.write(MAIN)
    server.script = lambda body: Http(503)
    stopped = app.eval(ONE_EXAMPLE, "model.patience=0.3")
    assert "keeps failing" in stopped.err
    assert not list(Path("runs").rglob("result.json"))


def test_only_the_listed_models_may_be_called(app, server):
    app.answering("return llm(ticket) + llm(ticket, model='larger')")
    refused = app.eval().json
    assert refused["failed"] == 6
    assert events(refused, "refused")[0]["model"] == "larger"
    assert {body["model"] for body in server.requests} == {"scripted"}

    allowed = app.eval("app.models=[larger]").json
    assert allowed["failed"] == 0
    assert [call.get("model") for call in events(allowed, "llm")] == [None, "larger"]
    assert server.requests[-1]["model"] == "larger"


def test_a_parameter_that_could_pass_the_cap_is_dropped_and_listed(app, server):
    app.write(MAIN.replace('model="scripted"', 'model="scripted", service_tier="priority", user="someone"'))
    assert app.eval(ONE_EXAMPLE).json["dropped"] == ["service_tier"]
    assert "service_tier" not in server.requests[0]


def test_a_call_on_import_is_paid_for_once(app, server):
    app.answering("time.sleep(0.3)\nreturn GREETING", head="GREETING = llm('hi')")
    assert answers(app.eval("app.workers=3").json) == ["hello"] * 6
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("Routed(Colour.RED, [1])", '{"colour": "red", "numbers": [1]}'),
        ("(piece for piece in 'red')", "red"),
        ("7", "7"),
        ("[__import__('decimal').Decimal('1.50'), {2, 1}]", '["1.50", [1, 2]]'),
        ("None", "TypeError: the function returned None, and not an answer"),
    ],
)
def test_answers_of_each_kind(app, returned, expected):
    head = """
        import dataclasses, enum
        Colour = enum.Enum("Colour", {"RED": "red"})
        Routed = dataclasses.make_dataclass("Routed", ["colour", "numbers"])
    """
    app.answering(f"return {returned}", head)
    assert answers(app.eval(ONE_EXAMPLE).json) == [expected]


def test_a_process_that_hangs_or_dies_fails_only_its_example(app):
    app.answering("""
        print("working on", ticket)
        if ticket.endswith("1"):
            time.sleep(600)
        if ticket.endswith("3"):
            os._exit(9)
        return llm(ticket)
    """)
    result = app.eval("app.workers=1", "budget.example_seconds=1").json
    errors = [answer for answer in answers(result) if "\n" in answer or "code" in answer]
    assert result["failed"] == 2
    assert result["calls"] == 4
    assert "main.py" in errors[0]
    assert errors[0].endswith("still running after 1 seconds")
    assert errors[1].endswith("ended with code 9")
    assert [event["text"] for event in events(result, "print", "0006")] == ["working on ticket 6005\n"]


def test_the_application_s_own_waiting_counts_in_its_seconds(app):
    app.write("import asyncio\n\nasync def answer(ticket):\n    await asyncio.sleep(0.4)\n    return 'red'\n")
    assert app.eval(ONE_EXAMPLE).json["seconds"] >= 0.3


@pytest.mark.parametrize(
    "function",
    [
        "def answer(ticket):\n    threading.Timer(0.1, llm, [ticket]).start()\n    return 'red'",
        "async def answer(ticket):\n    TASKS.append(asyncio.create_task(later(ticket)))\n    return 'red'",
    ],
)
def test_a_call_that_an_example_leaves_behind_counts_for_it(app, function):
    later = "async def later(ticket):\n    await asyncio.sleep(0.1)\n    llm(ticket)\n"
    app.write(f"{PLAIN_CLIENT}\nimport asyncio, threading\nTASKS = []\n{later}\n{function}")
    result = app.eval("app.workers=1").json
    assert result["calls"] == 6
    assert [text_of(call) for call in events(result, "llm", "0003")] == ["ticket 6002"]


def test_a_program_may_copy_files_and_leave_a_child_behind(app):
    app.answering("return shutil.copy('prompt.txt', 'copy.txt')", head="import shutil")
    assert answers(app.eval(ONE_EXAMPLE).json) == ["copy.txt"]
    app.settings = ["app.path=app", "app.command=sleep 600 & echo red"]
    assert answers(app.eval(ONE_EXAMPLE).json) == ["red"]


def test_a_client_that_times_out_on_a_slow_provider_is_not_blamed(app, server):
    app.answering("return llm(ticket)", head="import socket\nsocket.setdefaulttimeout(1)")
    server.delay = 2
    result = app.eval(ONE_EXAMPLE).json
    assert result["failed"] == 0
    assert result["seconds"] >= 2
    assert len(server.requests) == 1
