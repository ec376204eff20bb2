"""Anthropic's Messages API, through its SDK."""

import json
import os
from typing import Any

from metaharness.errors import Rejected
from metaharness.harness import Reply
from metaharness.models import remote
from metaharness.models.base import Completion, Endpoint, Request, TransientError, Usage

_FINISH = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "refusal",
}


class Anthropic:
    vendor = "anthropic"
    served_window: int | None = None  # The table of prices has it.

    def __init__(self, **settings: Any) -> None:
        self.settings = remote.RemoteSettings(**settings)
        self._url = self.settings.base_url or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        self._variable = self.settings.api_key_env or "ANTHROPIC_API_KEY"
        self.identity = {"provider": "anthropic", "name": self.settings.name}
        self.origin = self._url

    @property
    def _key(self) -> str:
        return remote.read_key(self._variable, required=True)

    def endpoint(self) -> Endpoint:
        return Endpoint(f"{self._url.rstrip('/')}/v1", {"x-api-key": self._key}, ("/messages",))

    async def open(self) -> None:
        key = self._key
        import anthropic

        self._client = anthropic.AsyncAnthropic(
            api_key=key,
            base_url=self._url,
            max_retries=0,
            timeout=self.settings.timeout,
            http_client=anthropic.DefaultAioHttpClient(),
        )
        try:
            await self._client.get("/v1/models", cast_to=bytes, options={"timeout": 20})
        except anthropic.APIConnectionError as error:
            raise remote.unreachable(self._url) from error
        except anthropic.APIStatusError as error:
            if error.status_code == 401:
                raise remote.bad_key(self._url, self._variable) from error

    async def complete(self, request: Request, seed: int) -> Completion:
        import anthropic

        try:
            body = _body(request)
        except (LookupError, TypeError, ValueError) as error:
            raise Rejected(f"a message or tool is not in the OpenAI chat shape: {error!r}") from error
        if self.settings.cache_prompts:
            body["cache_control"] = {"type": "ephemeral"}
        try:
            # Always streamed: the SDK refuses a large max_tokens otherwise.
            async with self._client.messages.stream(model=self.settings.name, **body) as stream:
                message = (await stream.get_final_message()).model_dump()
        except anthropic.APIStatusError as error:
            raise remote.failure(error.status_code, error.response.headers, error.message, self._key) from error
        except Exception as error:  # A broken stream surfaces as whatever the transport or the parser raises.
            raise TransientError(f"{self._url}: {error!r}", timed_out="Timeout" in type(error).__name__) from error
        if not message["stop_reason"]:
            raise TransientError(f"{self._url} ended its reply early")
        usage = read_usage(message["usage"])
        return Completion(_reply(message, usage), usage, request.used("choices", "temperature"))

    async def count_tokens(self, request: Request) -> int | None:
        import anthropic

        try:
            body = _body(request)
        except (LookupError, TypeError, ValueError):
            return None
        prompt = {name: body[name] for name in ("messages", "system", "tools") if name in body}
        try:
            return int((await self._client.messages.count_tokens(model=self.settings.name, **prompt)).input_tokens)
        except anthropic.APIError:  # Counting has a rate limit of its own, and some proxies lack it.
            return None

    async def close(self) -> None:
        if hasattr(self, "_client"):
            await self._client.close()


def read_usage(usage: dict[str, Any]) -> Usage:
    fresh, read, written = (
        usage.get(name) or 0 for name in ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    )
    return Usage(fresh + read + written, usage.get("output_tokens") or 0, read, written)


def _body(request: Request) -> dict[str, Any]:
    system, messages = [], []
    for message in request.messages:
        blocks = _blocks(message.get("content"))
        if message["role"] in ("system", "developer"):
            system += blocks
        elif message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
            messages.append({"role": "user", "content": [result]})  # The API joins turns of one role.
        elif blocks := blocks + [_tool_use(call) for call in message.get("tool_calls") or []]:
            messages.append({"role": message["role"], "content": blocks})
    tools = [
        {
            "name": tool["name"],
            "description": tool.get("description", ""),
            "input_schema": tool.get("parameters", {"type": "object"}),
        }
        for tool in (each["function"] for each in request.tools)
    ]
    optional = {"system": system, "tools": tools, "stop_sequences": request.stop}
    return {"messages": messages, "max_tokens": request.max_tokens} | {k: v for k, v in optional.items() if v}


def _blocks(content: Any) -> list[dict[str, Any]]:
    blocks = []
    parts: list[Any] = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    for part in parts:
        if part["type"] == "image_url":
            url = part["image_url"]["url"]
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            source = {"type": "base64", "media_type": kind, "data": data} if data else {"type": "url", "url": url}
            blocks.append({"type": "image", "source": source})
        elif part["text"]:  # The API refuses an empty block.
            blocks.append({"type": "text", "text": part["text"]})
    return blocks


def _tool_use(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": json.loads(function["arguments"])}


def _reply(message: dict[str, Any], usage: Usage) -> Reply:
    def blocks(kind: str) -> list[dict[str, Any]]:
        return [block for block in message["content"] if block["type"] == kind]

    return Reply(
        text="".join(block["text"] for block in blocks("text")),
        reasoning="".join(block["thinking"] for block in blocks("thinking")),
        tool_calls=[
            {
                "id": use["id"],
                "type": "function",
                "function": {"name": use["name"], "arguments": json.dumps(use["input"])},
            }
            for use in blocks("tool_use")
        ],
        finish_reason=_FINISH.get(message["stop_reason"], "stop"),
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
    )
