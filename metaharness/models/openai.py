"""Any server that speaks OpenAI's Chat Completions: vLLM, Ollama, llama.cpp, hosted APIs."""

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

_OPENAI = "https://api.openai.com/v1"


class Settings(remote.RemoteSettings):
    extra: dict[str, Any] = {}  # noqa: RUF012 - more fields for each request, such as reasoning_effort
    vendor: str | None = None  # Whose prices apply, even through a proxy.
    replicas: list[remote.Address] = []  # noqa: RUF012 - more servers of the same model


class OpenAICompatible:
    def __init__(self, **settings: Any) -> None:
        self.settings = Settings(**settings)
        self._url = self.settings.base_url or os.environ.get("OPENAI_BASE_URL", "").rstrip("/") or _OPENAI
        self._variable = self.settings.api_key_env or "OPENAI_API_KEY"
        self._lacks = {"choices"}
        self._can_tokenize = False
        self.served_window: int | None = None
        self._load = dict.fromkeys([self._url, *self.settings.replicas], 0)
        self._shunned: dict[str, float] = {}
        self.vendor = self.settings.vendor or prices.vendor_at(self._url)
        self.origin = self._url
        # A run may follow a server of one's own to another port or machine.
        self.identity = {
            "provider": "openai",
            "vendor": self.vendor,
            **self.settings.model_dump(include={"name", "extra"}),
        }

    @property
    def _key(self) -> str:
        return remote.read_key(self._variable, required=bool(self.vendor or self.settings.api_key_env))

    def endpoint(self) -> Endpoint:
        return Endpoint(self._url, {"authorization": f"Bearer {self._key}"}, ("/chat/completions", "/responses"))

    async def open(self) -> None:
        self._headers = {"authorization": f"Bearer {self._key}"}
        # Not OpenAI's SDK: it takes a second to import, and a third of the CPU time of each call.
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # vLLM closes after 5 idle seconds.
            timeout=aiohttp.ClientTimeout(self.settings.timeout, sock_connect=20),
            trust_env=bool(getproxies()),
        )
        for url in reversed(self._load):
            try:
                patience = aiohttp.ClientTimeout(20)
                async with self._client.get(f"{url}/models", headers=self._headers, timeout=patience) as response:
                    listing = await response.read()  # Not every server lists its models.
            except (aiohttp.ClientError, TimeoutError) as error:
                raise remote.unreachable(url) from error
            if response.status == 401:
                raise remote.bad_key(url, self._variable)
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            served = json.loads(listing)["data"]
            if served[0].get("owned_by") == "vllm":
                self._lacks.discard("choices")
                self._can_tokenize = True
            # vLLM names its weights in `root`. llama.cpp answers to any name, and lists its file.
            named = [each for each in served if each["id"] == self.settings.name]
            if weights := named or served * (len(served) == 1):
                self.origin += f" {weights[0].get('root') or weights[0]['id']}"
                self.served_window = int(weights[0]["max_model_len"])

    async def post(self, path: str, body: dict[str, Any], *, under_v1: bool = True) -> bytes:
        """To the replica with the least to do. One that has just failed comes last."""
        url = min(self._load, key=lambda url: (time.monotonic() < self._shunned.get(url, 0), self._load[url]))
        root = url if under_v1 else url.removesuffix("/v1")
        self._load[url] += 1
        try:
            async with self._client.post(root + path, json=body, headers=self._headers) as response:
                raw = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            self._shunned[url] = time.monotonic() + 5
            late = isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ConnectionTimeoutError)
            raise TransientError(f"{url}: {str(error) or 'no reply within model.timeout'}", timed_out=late) from error
        finally:
            self._load[url] -= 1
        if response.status >= 500:
            self._shunned[url] = time.monotonic() + 5
        if response.status >= 300:
            raise remote.failure(response.status, response.headers, raw.decode(errors="replace"), self._key)
        return raw

    async def complete(self, request: Request, seed: int) -> Completion:
        dropped = request.used(*sorted(self._lacks))
        try:
            raw = await self.post("/chat/completions", self._body(request, dropped))
        except Rejected as error:
            room = await self._room_for_the_reply(request)
            if 0 < room < request.max_tokens:  # Some vLLM releases refuse a reply that might not fit.
                return await self.complete(request.model_copy(update={"max_tokens": room}), seed)
            name = next(iter(re.findall(r'"param": ?"(\w+)"', str(error))), None)
            if name not in {"temperature", "stop"} - set(dropped) or "nsupported" not in str(error):
                raise
            self._lacks.add(str(name))  # Reasoning models refuse these.
            return await self.complete(request, seed)
        try:
            return _read(json.loads(raw), request, dropped)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise TransientError(f"{self._url} sent a malformed reply: {raw[:200]!r}") from error

    async def count_tokens(self, request: Request) -> int | None:
        if not self._can_tokenize:
            return None
        body = {"model": self.settings.name, "messages": request.messages, "tools": request.tools or None}
        try:
            return int(json.loads(await self.post("/tokenize", body, under_v1=False))["count"])
        except Rejected:
            return None
        except (Outage, ValueError, LookupError, TypeError):  # A proxy in front of vLLM may not pass this path on.
            self._can_tokenize = False
            return None

    async def close(self) -> None:
        if hasattr(self, "_client"):
            await self._client.close()

    async def _room_for_the_reply(self, request: Request) -> int:
        """The tokens that the prompt leaves of the server's window, or 0 if the server cannot say."""
        prompt_tokens = await self.count_tokens(request) if self.served_window else None
        return self.served_window - prompt_tokens if self.served_window and prompt_tokens else 0

    def _body(self, request: Request, dropped: tuple[str, ...]) -> dict[str, Any]:
        body = {name: value for name, value in request if value != [] and name not in dropped}
        if choices := body.pop("choices", None):
            body["structured_outputs"] = {"choice": choices}
        if urlsplit(self._url).hostname == urlsplit(_OPENAI).hostname:
            body["max_completion_tokens"] = body.pop("max_tokens")
        return {"model": self.settings.name, **body, **self.settings.extra}


def read_usage(usage: dict[str, Any]) -> Usage:
    """From Chat Completions or from Responses."""
    prompt, completion = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
    cached = (usage.get(f"{prompt}_tokens_details") or {}).get("cached_tokens") or 0
    read = int(usage[f"{prompt}_tokens"])
    # Gemini bills for reasoning but counts it only in the total.
    written = max(int(usage[f"{completion}_tokens"]), int(usage.get("total_tokens") or 0) - read)
    return Usage(read, written, int(cached))


def _read(body: dict[str, Any], request: Request, dropped: tuple[str, ...]) -> Completion:
    choice = body["choices"][0]
    message, finish = choice["message"], choice.get("finish_reason") or "stop"
    text = message.get("content") or ""
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    if finish in ("error", "abort") or not isinstance(text, str) or not isinstance(reasoning, str):
        raise ValueError("the server gave up, or sent no text")
    if body.get("usage"):
        usage = read_usage(body["usage"])
    else:
        usage = Usage(request.prompt_bytes() // 4, len((text + reasoning).encode()) // 4)
        dropped += ("usage",)
    if message.get("refusal") or finish == "content_filter":
        finish = "refusal"
    calls = list(message.get("tool_calls") or [])
    return Completion(
        Reply(text, reasoning, calls, finish, usage.prompt_tokens, usage.completion_tokens), usage, dropped
    )
