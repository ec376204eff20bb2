"""The provider for Anthropic's Messages API. It translates to and from the OpenAI chat shape that harnesses use."""

import json
import os
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from metaharness.errors import Rejected
from metaharness.models import failures, remote, replies, shapes, structured
from metaharness.models.base import Completion, Endpoint, Request, TransientError


class Anthropic:
    """A chat model that is called through Anthropic's SDK."""

    vendor = "anthropic"
    takes_temperature = False
    served_window: int | None = None  # The window comes from the table of prices instead.

    def __init__(self, **settings: Any) -> None:
        self.settings = remote.RemoteSettings(**settings)
        self._url = self.settings.base_url or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        self._key_variable = self.settings.api_key_env or "ANTHROPIC_API_KEY"
        self.identity = {"provider": "anthropic", "name": self.settings.name}
        self.origin = self._url
        self._has_schemas = True  # Older models refuse them.

    @property
    def _key(self) -> str:
        return remote.read_key(self._key_variable, required=True)

    def endpoint(self) -> Endpoint:
        return Endpoint(url=remote.joined(self._url, "/v1"), headers={"x-api-key": self._key}, paths=("/messages",))

    async def open(self) -> None:
        """Create the client. Raise `UserError` if the server does not answer, or does not accept the key."""
        key = self._key  # Read first, so that a missing key is reported without waiting for the import.
        import anthropic

        root, _, query = self._url.partition("?")
        self._client = anthropic.AsyncAnthropic(
            api_key=key,
            base_url=root,
            default_query=dict(parse_qsl(query)),
            max_retries=0,
            timeout=self.settings.timeout,
            http_client=anthropic.DefaultAioHttpClient(),
        )
        try:
            await self._client.get("/v1/models", cast_to=bytes, options={"timeout": 20})
        except anthropic.APIConnectionError as error:
            raise failures.unreachable(self._url, error) from error
        except anthropic.APIStatusError as error:
            if error.status_code == 401:
                raise failures.bad_key(self._url, self._key_variable) from error

    async def complete(self, request: Request, seed: int) -> Completion:
        if request.choices and self._has_schemas and not request.tools:
            return await structured.choose_through_schema(request, partial(self.complete, seed=seed))
        try:
            body = _request_body(request)
        except (LookupError, TypeError, ValueError) as error:
            raise Rejected(f"a message or tool is not in the OpenAI chat shape: {error!r}") from error
        if self.settings.cache_prompts:
            body["cache_control"] = {"type": "ephemeral"}
        dropped = request.used("choices", "temperature", "logprobs") + request.options_but(["tool_choice"])
        output_format = _output_format(request.response_format) if self._has_schemas else None
        if output_format:
            body["output_config"] = {"format": output_format}
        else:
            dropped += request.used("response_format")
        try:
            return replies.from_anthropic_message(await self._send(body), dropped)
        except Rejected as refusal:
            if output_format and failures.refuses_parameter(refusal, "output[_ ](format|config)"):
                self._has_schemas = False
                return await self.complete(request, seed)
            raise

    async def _send(self, body: dict[str, Any]) -> dict[str, Any]:
        """Return the message that answers a call, or raise what `failures` makes of its error."""
        import anthropic

        has_begun = False
        try:
            # The reply is always streamed, because the SDK refuses a large max_tokens otherwise.
            async with self._client.messages.stream(model=self.settings.name, **body) as stream:
                has_begun = True
                message = await _final_message(stream)
        except anthropic.APIStatusError as error:
            text = json.dumps(error.body) if isinstance(error.body, dict) else error.message
            failure = failures.from_http(error.status_code, error.response.headers, text, self._key)
            if isinstance(failure, TransientError) and has_begun:
                failure.billed = True
            raise failure from error
        except _ErrorBody as error:
            raise failures.from_http(200, {}, str(error), self._key) from error
        except Exception as error:  # A broken stream surfaces as whatever the transport or the parser raises.
            cause = f"{self._url}: {error!r}"
            if has_begun:
                raise TransientError(cause, "error", billed=True) from error
            if "Connect" in type(error.__cause__).__name__:
                raise TransientError(cause, "unavailable") from error
            raise TransientError(cause, "no answer", billed=True) from error
        if not message["stop_reason"]:
            raise TransientError(f"{self._url} ended its reply early", "error", billed=True)
        return message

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


class _ErrorBody(Exception):
    """A response had status 200, and an error in place of a stream."""


async def _final_message(stream: Any) -> dict[str, Any]:
    if "json" not in stream.response.headers.get("content-type", ""):
        return dict((await stream.get_final_message()).model_dump())
    raw = await stream.response.aread()  # A proxy has answered in one piece.
    message = json.loads(raw)
    if failures.error_in(message):
        raise _ErrorBody(raw.decode(errors="replace"))
    return {name: message[name] for name in ("content", "stop_reason", "usage")}


def _output_format(schema: dict[str, Any] | None) -> dict[str, Any] | None:
    """Return a schema as the API takes it. It has no form for "any object", since it allows only named properties."""
    import anthropic

    if schema is None or schema == {"type": "object"}:
        return None
    try:
        return {"type": "json_schema", "schema": anthropic.transform_schema(schema)}
    except (ValueError, TypeError, AttributeError, AssertionError) as error:
        raise Rejected(f"response_format is not a schema that Anthropic takes: {error}") from error


def _request_body(request: Request) -> dict[str, Any]:
    body = shapes.anthropic_body(dict(request))
    match request.options.get("tool_choice"):
        case {"function": {"name": name}}:
            body["tool_choice"] = {"type": "tool", "name": name}
        case str(choice):
            body["tool_choice"] = {"type": "any" if choice == "required" else choice}
    return body
