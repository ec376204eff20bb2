"""The provider for Anthropic's Messages API. It translates to and from the OpenAI chat shape that harnesses use."""

import json
import os
from typing import Any

from metaharness.errors import Rejected
from metaharness.harness import Reply
from metaharness.models import remote
from metaharness.models.base import Completion, Endpoint, Request, TransientError, Usage

# From Anthropic's stop reasons to finish reasons. Any other becomes "stop".
_FINISH_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "refusal",
}


class Anthropic:
    """A chat model that is called through Anthropic's SDK."""

    vendor = "anthropic"
    served_window: int | None = None  # The window comes from the table of prices instead.

    def __init__(self, **settings: Any) -> None:
        self.settings = remote.RemoteSettings(**settings)
        self._url = self.settings.base_url or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        self._key_variable = self.settings.api_key_env or "ANTHROPIC_API_KEY"
        self.identity = {"provider": "anthropic", "name": self.settings.name}
        self.origin = self._url

    @property
    def _key(self) -> str:
        return remote.read_key(self._key_variable, required=True)

    def endpoint(self) -> Endpoint:
        return Endpoint(url=f"{self._url.rstrip('/')}/v1", headers={"x-api-key": self._key}, paths=("/messages",))

    async def open(self) -> None:
        """Create the client. Raise `UserError` if the server does not answer, or does not accept the key."""
        key = self._key  # Read first, so that a missing key is reported without waiting for the import.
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
                raise remote.bad_key(self._url, self._key_variable) from error

    async def complete(self, request: Request, seed: int) -> Completion:
        import anthropic

        try:
            body = _request_body(request)
        except (LookupError, TypeError, ValueError) as error:
            raise Rejected(f"a message or tool is not in the OpenAI chat shape: {error!r}") from error
        if self.settings.cache_prompts:
            body["cache_control"] = {"type": "ephemeral"}
        try:
            # The reply is always streamed, because the SDK refuses a large max_tokens otherwise.
            async with self._client.messages.stream(model=self.settings.name, **body) as stream:
                message = (await stream.get_final_message()).model_dump()
        except anthropic.APIStatusError as error:
            raise remote.failure(error.status_code, error.response.headers, error.message, self._key) from error
        except Exception as error:  # A broken stream surfaces as whatever the transport or the parser raises.
            raise TransientError(f"{self._url}: {error!r}", timed_out="Timeout" in type(error).__name__) from error
        if not message["stop_reason"]:
            raise TransientError(f"{self._url} ended its reply early")
        usage = read_usage(message["usage"])
        return Completion(_read_reply(message, usage), usage, dropped=request.used("choices", "temperature"))

    async def count_tokens(self, request: Request) -> int | None:
        import anthropic

        try:
            body = _request_body(request)
        except (LookupError, TypeError, ValueError):
            return None
        prompt = {name: body[name] for name in ("messages", "system", "tools") if name in body}
        try:
            count = await self._client.messages.count_tokens(model=self.settings.name, **prompt)
        except anthropic.APIError:  # Counting has a rate limit of its own, and some proxies lack it.
            return None
        return int(count.input_tokens)

    async def close(self) -> None:
        if hasattr(self, "_client"):
            await self._client.close()


def read_usage(usage: dict[str, Any]) -> Usage:
    """Convert the `usage` of a response, in which `input_tokens` leaves out the cached tokens."""
    uncached = usage.get("input_tokens") or 0
    cache_read = usage.get("cache_read_input_tokens") or 0
    cache_write = usage.get("cache_creation_input_tokens") or 0
    return Usage(
        prompt_tokens=uncached + cache_read + cache_write,
        completion_tokens=usage.get("output_tokens") or 0,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )


def _request_body(request: Request) -> dict[str, Any]:
    """Translate a request into the body of a Messages call, without the model's name."""
    system = []
    messages = []
    for message in request.messages:
        blocks = _content_blocks(message.get("content"))
        if message["role"] in ("system", "developer"):
            system += blocks
        elif message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
            messages.append({"role": "user", "content": [result]})  # The API joins consecutive turns of one role.
        else:
            blocks += [_tool_use_block(call) for call in message.get("tool_calls") or []]
            if blocks:
                messages.append({"role": message["role"], "content": blocks})

    body: dict[str, Any] = {"messages": messages, "max_tokens": request.max_tokens}
    if system:
        body["system"] = system
    if request.tools:
        body["tools"] = [_tool_definition(tool) for tool in request.tools]
    if request.stop:
        body["stop_sequences"] = request.stop
    return body


def _content_blocks(content: Any) -> list[dict[str, Any]]:
    """Translate the content of a message, which is a string, a list of parts or None."""
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    blocks = []
    for part in content or []:
        if part["type"] == "image_url":
            blocks.append({"type": "image", "source": _image_source(part["image_url"]["url"])})
        elif part["text"]:  # The API refuses an empty block.
            blocks.append({"type": "text", "text": part["text"]})
    return blocks


def _image_source(url: str) -> dict[str, str]:
    """Translate an image's URL, which either holds the image in base64 or points to it."""
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    if data:
        return {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "url", "url": url}


def _tool_definition(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool["function"]
    return {
        "name": function["name"],
        "description": function.get("description", ""),
        "input_schema": function.get("parameters", {"type": "object"}),
    }


def _tool_use_block(call: dict[str, Any]) -> dict[str, Any]:
    """Translate one of OpenAI's tool calls into a `tool_use` block."""
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": json.loads(function["arguments"])}


def _tool_call(block: dict[str, Any]) -> dict[str, Any]:
    """Translate a `tool_use` block into one of OpenAI's tool calls."""
    function = {"name": block["name"], "arguments": json.dumps(block["input"])}
    return {"id": block["id"], "type": "function", "function": function}


def _read_reply(message: dict[str, Any], usage: Usage) -> Reply:
    """Translate the message that the API returned."""
    blocks = message["content"]
    return Reply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        reasoning="".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        tool_calls=[_tool_call(block) for block in blocks if block["type"] == "tool_use"],
        finish_reason=_FINISH_REASONS.get(message["stop_reason"], "stop"),
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
    )
