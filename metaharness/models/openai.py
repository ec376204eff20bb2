"""The provider for any server that speaks OpenAI's Chat Completions: vLLM, Ollama, llama.cpp or a hosted API."""

import json
import os
import time
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.request import getproxies

import aiohttp

from metaharness.errors import Outage, Rejected
from metaharness.models import failures, prices, remote, replies, shapes, structured
from metaharness.models.base import Completion, Endpoint, Request, TransientError

_OPENAI_URL = "https://api.openai.com/v1"
_COOLDOWN_SECONDS = 5  # How long a server that has failed is chosen last.
_MAX_STOPS = 4  # OpenAI and vLLM refuse more.
# None of these changes a token's price, or what a call can be billed for.
_KNOWN_OPTIONS = (
    *("tool_choice", "parallel_tool_calls", "reasoning_effort", "verbosity", "seed", "top_p", "logit_bias"),
    *("frequency_penalty", "presence_penalty"),
)
_OPTIONS_OF_OPEN_SERVERS = ("top_k", "min_p", "repetition_penalty", "chat_template_kwargs", "structured_outputs")
_DROPPABLE_PARAMETERS = ("temperature", "stop", "logprobs", "response_format")  # Not every model takes these.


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
        self._limit_field = "max_tokens"
        self._can_tokenize = False
        self.cuts_long_prompts = False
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
    def takes_temperature(self) -> bool:
        return "temperature" not in self._unsupported_parameters

    @property
    def _known_options(self) -> tuple[str, ...]:
        return _KNOWN_OPTIONS if self.vendor else _KNOWN_OPTIONS + _OPTIONS_OF_OPEN_SERVERS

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
            # vLLM closes a connection after 5 idle seconds.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=remote.ssl_context(self._url)),
            timeout=aiohttp.ClientTimeout(self.settings.timeout, sock_connect=20),
            trust_env=bool(getproxies()),
        )
        listings = {url: await self._list_models(url) for url in reversed(self._calls_in_flight)}
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # Not every server lists its models.
            self._adapt_to_server(json.loads(listings[self._url])["data"])

    async def post(self, path: str, body: dict[str, Any], *, under_v1: bool = True) -> Any:
        """Post `body` to the least busy server, and return the JSON of its response."""
        url = self._choose_server()
        address = remote.joined(url, path, without_v1=not under_v1)
        self._calls_in_flight[url] += 1
        try:
            async with self._client.post(address, json=body, headers=self._headers) as response:
                raw = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            self._start_cooldown(url)
            cause = str(error) or "no reply within model.timeout"
            if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                raise TransientError(f"{url}: {cause}", "unavailable") from error
            raise TransientError(f"{url}: {cause}", "no answer", billed=True) from error
        finally:
            self._calls_in_flight[url] -= 1
        if response.status >= 500:
            self._start_cooldown(url)

        parsed = None
        with suppress(ValueError):
            parsed = json.loads(raw)
        if response.status >= 300 or failures.error_in(parsed):
            failure = failures.from_http(response.status, response.headers, raw.decode(errors="replace"), self._key)
            if isinstance(failure, TransientError):
                failure.usage = replies.reported_usage(parsed)
            raise failure
        if parsed is None:
            raise TransientError(f"{url} sent a malformed reply: {raw[:200]!r}", "error", billed=True)
        return parsed

    async def complete(self, request: Request, seed: int) -> Completion:
        """Send a request. If the server refuses one of its parameters, adapt it and send it again."""
        lacks_choices = "choices" in self._unsupported_parameters
        has_schemas = "response_format" not in self._unsupported_parameters
        if request.choices and lacks_choices and has_schemas and not request.tools:
            return await structured.choose_through_schema(request, partial(self.complete, seed=seed))
        dropped = request.used(*sorted(self._unsupported_parameters - {"stop"})) + request.options_but(
            self._known_options
        )
        sent = self._request_body(request)
        try:
            response = await self.post("/chat/completions", sent)
        except Rejected as refusal:
            if self._adapt_to(refusal, sent):
                return await self.complete(request, seed)
            room = await self._room_for_the_reply(request)
            if 0 < room < request.max_tokens:  # Some vLLM releases refuse a reply that might not fit.
                return await self.complete(request.model_copy(update={"max_tokens": room}), seed)
            raise
        try:
            return replies.from_chat_completion(response, request, dropped)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"{self._url} sent a malformed reply: {json.dumps(response)[:200]}"
            raise TransientError(cause, "error", billed=True, usage=replies.reported_usage(response)) from error

    async def count_tokens(self, request: Request) -> int | None:
        """Ask vLLM for the number of tokens in a prompt. Return None if the server cannot say."""
        if not self._can_tokenize:
            return None
        body = {"model": self.settings.name, "messages": request.messages, "tools": request.tools or None}
        try:
            return int((await self.post("/tokenize", body, under_v1=False))["count"])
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
            async with self._client.get(
                remote.joined(url, "/models"), headers=self._headers, timeout=timeout
            ) as response:
                listing = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise failures.unreachable(url, error) from error
        if response.status == 401:
            raise failures.bad_key(url, self._key_variable)
        return listing

    def _adapt_to_server(self, served_models: list[dict[str, Any]]) -> None:
        """Learn from a server's list of models which kind it is, which weights it serves and what their window is."""
        if served_models[0].get("owned_by") == "vllm":
            self._unsupported_parameters.discard("choices")
            self._can_tokenize = True
        if served_models[0].get("owned_by") == "library":  # So Ollama calls the owner of its models.
            self.cuts_long_prompts = True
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

    def _request_body(self, request: Request) -> dict[str, Any]:
        """Return the body of a Chat Completions call, without the parameters that are empty or unsupported."""
        names = [name for name in request.used(*Request.model_fields) if name not in self._unsupported_parameters]
        body = {name: getattr(request, name) for name in names}
        body.pop("options", None)
        body |= {name: value for name, value in request.options.items() if name in self._known_options}
        if "response_format" in body:
            body["response_format"] = shapes.openai_response_format(body["response_format"])
        if body.get("logprobs"):
            body["top_logprobs"] = body["logprobs"]
        if "logprobs" in body:
            body["logprobs"] = True
        if "choices" in body:
            body["structured_outputs"] = {"choice": body.pop("choices")}
        if "stop" in body:  # The gateway applies all of them again.
            body["stop"] = body["stop"][:_MAX_STOPS]
        body[self._limit_field] = body.pop("max_tokens")
        return {"model": self.settings.name, **body, **self.settings.extra}

    def _adapt_to(self, refusal: Rejected, sent: dict[str, Any]) -> bool:
        """Learn from a refusal which parameter the server does not take. Return whether the request would change."""
        if "max_tokens" in sent and failures.refuses_parameter(refusal, "max_tokens"):
            self._limit_field = "max_completion_tokens"
            return "max_completion_tokens" not in sent
        for parameter in _DROPPABLE_PARAMETERS:
            is_ours = parameter in sent and parameter not in self.settings.extra
            if is_ours and failures.refuses_parameter(refusal, parameter):
                self._unsupported_parameters.add(parameter)
                return True
        return False
