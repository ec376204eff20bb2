"""The provider for any server that speaks OpenAI's Chat Completions: vLLM, Ollama, llama.cpp or a hosted API."""

import json
import os
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

import aiohttp

from metaharness.errors import Outage, Rejected
from metaharness.harness import Reply
from metaharness.models import prices, remote
from metaharness.models.base import Completion, Endpoint, Request, TransientError, Usage
from metaharness.models.tokens import BYTES_PER_TOKEN

_OPENAI_URL = "https://api.openai.com/v1"
_COOLDOWN_SECONDS = 5  # How long a server that has failed is chosen last.
_PARAMETER_IN_ERROR = re.compile(r'"param": ?"(\w+)"')
_DROPPABLE_PARAMETERS = ("temperature", "stop")  # Reasoning models refuse these.


class Settings(remote.RemoteSettings):
    """The settings of a model behind an OpenAI-compatible server."""

    extra: dict[str, Any] = {}  # noqa: RUF012 - more fields for each request, such as reasoning_effort
    vendor: str | None = None  # Whose prices apply, even through a proxy.
    replicas: list[remote.Address] = []  # noqa: RUF012 - more servers of the same model


class OpenAICompatible:
    """A chat model on one server, or on several replicas that share the load."""

    def __init__(self, **settings: Any) -> None:
        self.settings = Settings(**settings)
        self._url = self.settings.base_url or os.environ.get("OPENAI_BASE_URL", "").rstrip("/") or _OPENAI_URL
        self._key_variable = self.settings.api_key_env or "OPENAI_API_KEY"
        self._unsupported_parameters = {"choices"}
        self._can_tokenize = False
        self.served_window: int | None = None
        self._calls_in_flight = dict.fromkeys([self._url, *self.settings.replicas], 0)  # By the server's URL.
        self._cooldown_ends: dict[str, float] = {}  # By the server's URL.
        self.vendor = self.settings.vendor or prices.vendor_at(self._url)
        self.origin = self._url
        # The URL is left out, so that a run can follow the user's own server to another port or machine.
        self.identity = {
            "provider": "openai",
            "vendor": self.vendor,
            **self.settings.model_dump(include={"name", "extra"}),
        }

    @property
    def _key(self) -> str:
        return remote.read_key(self._key_variable, required=bool(self.vendor or self.settings.api_key_env))

    def endpoint(self) -> Endpoint:
        headers = {"authorization": f"Bearer {self._key}"}
        return Endpoint(url=self._url, headers=headers, paths=("/chat/completions", "/responses"))

    async def open(self) -> None:
        """Create the client. Raise `UserError` if a server does not answer, or does not accept the key."""
        self._headers = {"authorization": f"Bearer {self._key}"}
        # OpenAI's SDK is not used: it takes a second to import, and a third of the CPU time of each call.
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # vLLM closes after 5 idle seconds.
            timeout=aiohttp.ClientTimeout(self.settings.timeout, sock_connect=20),
            trust_env=bool(getproxies()),
        )
        listings = {url: await self._list_models(url) for url in reversed(self._calls_in_flight)}
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # Not every server lists its models.
            self._adapt_to_server(json.loads(listings[self._url])["data"])

    async def post(self, path: str, body: dict[str, Any], *, under_v1: bool = True) -> bytes:
        """Post `body` to the least busy server, and return the body of its response."""
        url = self._choose_server()
        root = url if under_v1 else url.removesuffix("/v1")
        self._calls_in_flight[url] += 1
        try:
            async with self._client.post(root + path, json=body, headers=self._headers) as response:
                raw = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            self._start_cooldown(url)
            cause = str(error) or "no reply within model.timeout"
            timed_out = isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ConnectionTimeoutError)
            raise TransientError(f"{url}: {cause}", timed_out=timed_out) from error
        finally:
            self._calls_in_flight[url] -= 1
        if response.status >= 500:
            self._start_cooldown(url)
        if response.status >= 300:
            raise remote.failure(response.status, response.headers, raw.decode(errors="replace"), self._key)
        return raw

    async def complete(self, request: Request, seed: int) -> Completion:
        """Send a request. If the server refuses its `max_tokens`, `temperature` or `stop`, adapt it and send again."""
        dropped = request.used(*sorted(self._unsupported_parameters))
        try:
            raw = await self.post("/chat/completions", self._request_body(request, dropped))
        except Rejected as refusal:
            room = await self._room_for_the_reply(request)
            if 0 < room < request.max_tokens:  # Some vLLM releases refuse a reply that might not fit.
                return await self.complete(request.model_copy(update={"max_tokens": room}), seed)
            parameter = _unsupported_parameter(refusal)
            if parameter in _DROPPABLE_PARAMETERS and parameter not in dropped:
                self._unsupported_parameters.add(parameter)
                return await self.complete(request, seed)
            raise
        try:
            return _read_completion(json.loads(raw), request, dropped)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise TransientError(f"{self._url} sent a malformed reply: {raw[:200]!r}") from error

    async def count_tokens(self, request: Request) -> int | None:
        """Ask vLLM for the number of tokens in a prompt. Return None if the server cannot say."""
        if not self._can_tokenize:
            return None
        body = {"model": self.settings.name, "messages": request.messages, "tools": request.tools or None}
        try:
            raw = await self.post("/tokenize", body, under_v1=False)
            return int(json.loads(raw)["count"])
        except Rejected:
            return None
        except (Outage, ValueError, LookupError, TypeError):  # A proxy in front of vLLM may not pass this path on.
            self._can_tokenize = False
            return None

    async def close(self) -> None:
        if hasattr(self, "_client"):
            await self._client.close()

    async def _list_models(self, url: str) -> bytes:
        """Return a server's response to `/models`. Raise `UserError` if there is none, or if it refuses the key."""
        timeout = aiohttp.ClientTimeout(20)
        try:
            async with self._client.get(f"{url}/models", headers=self._headers, timeout=timeout) as response:
                listing = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise remote.unreachable(url) from error
        if response.status == 401:
            raise remote.bad_key(url, self._key_variable)
        return listing

    def _adapt_to_server(self, served_models: list[dict[str, Any]]) -> None:
        """Learn from a server's list of models whether it is vLLM, which weights it serves and what their window is."""
        if served_models[0].get("owned_by") == "vllm":
            self._unsupported_parameters.discard("choices")
            self._can_tokenize = True
        matches = [model for model in served_models if model["id"] == self.settings.name]
        if not matches and len(served_models) == 1:  # llama.cpp answers to any name, and lists its file.
            matches = served_models
        if matches:
            model = matches[0]
            weights = model.get("root") or model["id"]  # vLLM names its weights in `root`.
            self.origin += f" {weights}"
            self.served_window = int(model["max_model_len"])

    def _choose_server(self) -> str:
        """Return the URL of the server with the fewest calls in flight. One that has just failed comes last."""
        now = time.monotonic()

        def rank(url: str) -> tuple[bool, int]:
            cooling_down = now < self._cooldown_ends.get(url, 0)
            return cooling_down, self._calls_in_flight[url]

        return min(self._calls_in_flight, key=rank)

    def _start_cooldown(self, url: str) -> None:
        self._cooldown_ends[url] = time.monotonic() + _COOLDOWN_SECONDS

    async def _room_for_the_reply(self, request: Request) -> int:
        """Return the tokens that the prompt leaves of the server's window, or 0 if the server cannot say."""
        if not self.served_window:
            return 0
        prompt_tokens = await self.count_tokens(request)
        if not prompt_tokens:
            return 0
        return self.served_window - prompt_tokens

    def _request_body(self, request: Request, dropped: tuple[str, ...]) -> dict[str, Any]:
        """Return the body of a Chat Completions call, without the parameters that are empty or `dropped`."""
        body = {name: value for name, value in request if value != [] and name not in dropped}
        if "choices" in body:
            body["structured_outputs"] = {"choice": body.pop("choices")}
        if urlsplit(self._url).hostname == urlsplit(_OPENAI_URL).hostname:
            body["max_completion_tokens"] = body.pop("max_tokens")
        return {"model": self.settings.name, **body, **self.settings.extra}


def read_usage(usage: dict[str, Any]) -> Usage:
    """Convert the `usage` of a response from Chat Completions or from Responses."""
    if "prompt_tokens" in usage:
        prompt_field = "prompt_tokens"
        completion_field = "completion_tokens"
    else:
        prompt_field = "input_tokens"
        completion_field = "output_tokens"
    details = usage.get(f"{prompt_field}_details") or {}
    cached_tokens = details.get("cached_tokens") or 0
    prompt_tokens = int(usage[prompt_field])
    completion_tokens = int(usage[completion_field])
    total_tokens = int(usage.get("total_tokens") or 0)
    return Usage(
        prompt_tokens=prompt_tokens,
        # Gemini bills for reasoning but counts it only in the total.
        completion_tokens=max(completion_tokens, total_tokens - prompt_tokens),
        cache_read_tokens=int(cached_tokens),
    )


def _unsupported_parameter(refusal: Rejected) -> str:
    """Return the parameter that a refusal calls unsupported, or an empty string."""
    message = str(refusal)
    match = _PARAMETER_IN_ERROR.search(message)
    if match and "nsupported" in message:  # The word comes with and without a capital.
        return match.group(1)
    return ""


def _read_completion(body: dict[str, Any], request: Request, dropped: tuple[str, ...]) -> Completion:
    """Convert the body of a response. If it reports no usage, estimate that and list "usage" as dropped."""
    choice = body["choices"][0]
    message = choice["message"]
    finish_reason = choice.get("finish_reason") or "stop"
    text = message.get("content") or ""
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    if finish_reason in ("error", "abort") or not isinstance(text, str) or not isinstance(reasoning, str):
        raise ValueError("the server gave up, or sent no text")
    if body.get("usage"):
        usage = read_usage(body["usage"])
    else:
        reply_bytes = len((text + reasoning).encode())
        usage = Usage(request.prompt_bytes() // BYTES_PER_TOKEN, reply_bytes // BYTES_PER_TOKEN)
        dropped += ("usage",)
    if message.get("refusal") or finish_reason == "content_filter":
        finish_reason = "refusal"
    reply = Reply(
        text=text,
        reasoning=reasoning,
        tool_calls=list(message.get("tool_calls") or []),
        finish_reason=finish_reason,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
    )
    return Completion(reply, usage, dropped)
