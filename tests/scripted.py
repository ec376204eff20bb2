"""A model server for the tests, whose replies come from a Python function. It speaks OpenAI's and Anthropic's APIs."""

import asyncio
import json
import re
import threading
import zlib
from dataclasses import dataclass, field

from aiohttp import web

COLOURS = ["red", "green", "blue"]


@dataclass
class Say:
    """A reply with more than text. Each tool call is the tool's name and its arguments."""

    text: str | None = ""
    tools: list[tuple[str, dict]] = field(default_factory=list)
    finish: str = "stop"
    reasoning: str = ""


@dataclass
class Http:
    """A raw HTTP response, with which a script makes the server fail."""

    status: int
    body: str = '{"error": {"message": "scripted fault"}}'
    headers: dict = field(default_factory=dict)


class CutOff:
    """A response that begins with status 200, and whose connection is then lost."""


async def _cut_off(request):
    response = web.StreamResponse(headers={"content-length": "1000"})
    await response.prepare(request)
    await response.write(b'{"choices": [')
    request.transport.close()
    return response


def chat_response(choice, **fields):
    """Return a response of the Chat Completions API that has exactly this choice."""
    usage = {"prompt_tokens": 5, "completion_tokens": 5}
    return Http(200, json.dumps({"choices": [choice], "usage": usage, **fields}))


def text_of(body):
    """Return the text of all the messages in a request."""

    def text(content):
        if isinstance(content, list):
            return "".join(text(part.get("text") or part.get("content")) for part in content)
        return content or ""

    return "\n".join(text(message.get("content")) for message in body["messages"])


def replies_so_far(body):
    """Return how many times the model has already replied in a request's conversation."""
    return sum(message["role"] == "assistant" for message in body["messages"])


def calling_tools(*calls):
    """Return a script that makes one of these tool calls in each reply. At a `None`, or after the last, it stops."""

    def script(body):
        turn = replies_so_far(body)
        if turn >= len(calls) or calls[turn] is None:
            return "Done."
        return Say("", [calls[turn]])

    return script


def colour_model(body):
    """Answer with the colour of the last ticket. The more tickets the prompt shows, the more often that is right."""
    tickets = re.findall(r"ticket (\d+)", text_of(body))
    if not tickets:
        return "hello"
    number = int(tickets[-1])
    difficulty = zlib.crc32(tickets[-1].encode()) % 10
    if difficulty < 2 + len(tickets):
        return COLOURS[number % 3]
    return COLOURS[(number + 1) % 3]


class Server:
    """Serves a scripted model from a thread, and records the requests that it gets.

    `script` takes the body of a request and returns a string, a `Say` or an `Http`. A test may replace it at any time.
    """

    def __init__(self, script=colour_model, host="127.0.0.1", ssl_context=None):
        self.script = script
        self.delay = 0  # The seconds that each reply takes.
        self.owner = "scripted"  # Set this to "vllm" to be taken for a vLLM server.
        self.window = None
        self.count = lambda text: len(text.split())  # Counts the tokens of a prompt.
        self.requests = []
        self.headers = []
        self.queries = []
        self.embedded = []  # The texts that were sent to be embedded.
        self.in_flight = 0
        self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = asyncio.run_coroutine_threadsafe(self._start(host, ssl_context), self._loop).result()
        scheme = "https" if ssl_context else "http"
        self.url = f"{scheme}://{host}:{self.port}"

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, host, ssl_context):
        app = web.Application(client_max_size=1 << 28)
        self.add_routes(app)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, host, 0, backlog=1024, ssl_context=ssl_context).start()
        return self._runner.addresses[0][1]

    def add_routes(self, app):
        """Add the routes of the model APIs. A subclass overrides this to serve something else."""
        app.router.add_get("/health", self._models)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/tokenize", self._tokenize)
        app.router.add_post("/v1/chat/completions", self._handler(_chat))
        app.router.add_post("/v1/messages", self._handler(_messages))
        app.router.add_post("/v1/responses", self._handler(_responses))
        app.router.add_post("/v1/embeddings", self._embeddings)

    async def _models(self, request):
        return web.json_response({"data": [{"id": "scripted", "owned_by": self.owner, "max_model_len": self.window}]})

    async def _tokenize(self, request):
        return web.json_response({"count": self.count(text_of(await request.json()))})

    async def _embeddings(self, request):
        texts = (await request.json())["input"]
        self.embedded += texts
        data = [{"index": index, "embedding": _bag_of_words(text)} for index, text in enumerate(texts)]
        tokens = sum(len(text.split()) for text in texts)
        return web.json_response({"data": data, "usage": {"prompt_tokens": tokens}})

    def _handler(self, respond):
        """Return a request handler that runs the script. `respond` puts its reply in the shape of one API."""

        async def handle(request):
            body = await request.json()
            if respond is _responses:
                body["messages"] = [_as_message(item) for item in body["input"]]
            self.requests.append(body)
            self.headers.append(request.headers)
            self.queries.append(request.query_string)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            try:
                answer = self.script(body)
                await asyncio.sleep(self.delay)
            finally:
                self.in_flight -= 1
            if isinstance(answer, CutOff):
                return await _cut_off(request)
            if isinstance(answer, Http):
                return web.Response(
                    status=answer.status, text=answer.body, headers=answer.headers, content_type="application/json"
                )
            reply = Say(answer) if isinstance(answer, str) else answer
            input_tokens = self.count(text_of(body))
            output_tokens = len((reply.text or "").split()) + len(reply.tools)
            return respond(body, reply, input_tokens, output_tokens)

        return handle


def _bag_of_words(text):
    """Return a vector that counts the words of `text` by their hashes."""
    vector = [0] * 64
    for word in text.lower().split():
        vector[zlib.crc32(word.encode()) % 64] += 1
    return vector


def _event_stream(events):
    stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=stream, content_type="text/event-stream")


def _chat(body, reply, input_tokens, output_tokens):
    """Respond as OpenAI's Chat Completions API does."""
    turn = len(body["messages"])
    calls = []
    for index, (name, arguments) in enumerate(reply.tools):
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls.append({"id": f"call_{turn}_{index}", "type": "function", "function": function})
    message = {"role": "assistant", "content": reply.text, "reasoning": reply.reasoning, "tool_calls": calls or None}
    return web.json_response(
        {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else reply.finish}],
            "usage": {
                "prompt_tokens": input_tokens,
                "completion_tokens": output_tokens,
                "total_tokens": input_tokens + output_tokens,
            },
        }
    )


def _messages(body, reply, input_tokens, output_tokens):
    """Respond as Anthropic's Messages API does, with a stream of events if the request asks for one."""
    turn = len(body["messages"])
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": body["model"], "content": []}
    stop_reason = "tool_use" if reply.tools else {"stop": "end_turn", "length": "max_tokens"}[reply.finish]
    if not body.get("stream"):
        usage = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        content = [{"type": "text", "text": reply.text}]
        return web.json_response(message | {"content": content, "stop_reason": stop_reason, "usage": usage})

    blocks = []  # Each is an empty block and the delta that fills it.
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    for index, (name, arguments) in enumerate(reply.tools):
        block = {"type": "tool_use", "id": f"toolu_{turn}_{index}", "name": name, "input": {}}
        blocks.append((block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))

    usage = {"input_tokens": input_tokens, "output_tokens": 0}
    events = [{"type": "message_start", "message": message | {"usage": usage}}]
    for index, (block, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": output_tokens}},
        {"type": "message_stop"},
    ]
    return _event_stream(events)


def _as_message(item):
    """Turn an input item of the Responses API into a chat message, so that one script serves every API."""
    if item.get("role"):
        role = item["role"]
    elif "output" in item:
        role = "tool"
    elif "call_id" in item:
        role = "assistant"
    else:
        role = "developer"
    return {"role": role, "content": item.get("content") or item.get("output")}


def _responses(body, reply, input_tokens, output_tokens):
    """Respond as OpenAI's Responses API does."""
    turn = len(body["messages"])
    items = [
        {"type": "function_call", "call_id": f"call_{turn}_{index}", "name": name, "arguments": json.dumps(arguments)}
        for index, (name, arguments) in enumerate(reply.tools)
    ]
    if not items:
        items = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}]
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, "total_tokens": input_tokens + output_tokens}
    events = [{"type": "response.created", "response": {"id": f"resp_{turn}"}}]
    events += [{"type": "response.output_item.done", "item": item} for item in items]
    events += [{"type": "response.completed", "response": {"id": f"resp_{turn}", "usage": usage}}]
    return _event_stream(events)
