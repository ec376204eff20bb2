"""Serves a gateway over HTTP to agents. An agent holds only a throwaway token: the key and the budget stay here."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
from aiohttp import web

from metaharness.errors import BudgetSpent, Outage, Rejected
from metaharness.listening import BODY_BYTES, listening
from metaharness.models import failures, remote, replies
from metaharness.models.base import TransientError, Usage
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost
from metaharness.models.tokens import BYTES_PER_TOKEN

_FORWARDED_HEADERS = ("anthropic-version", "anthropic-beta", "user-agent")
# The field that limits the length of a reply, by the path of the API.
_LIMIT_FIELDS = {
    "/messages": "max_tokens",
    "/chat/completions": "max_completion_tokens",
    "/responses": "max_output_tokens",
}
# How the types of the tools begin that run at the provider, and not in the agent's sandbox.
_HOSTED_TOOL_PREFIXES = ("web_", "code_", "mcp", "file_search", "image_generation")


class Relay:
    """Forwards Messages, Chat Completions and Responses calls to one model. They are metered, and never replayed."""

    def __init__(self, gateway: Gateway, payer: str, client: aiohttp.ClientSession, address: str) -> None:
        self.token = f"mh-{secrets.token_hex(16)}"
        self.address = address
        self.port = 0  # `serve` sets it.
        self.usages: list[Usage] = []
        self.fatal_error: asyncio.Future[Exception] = asyncio.Future()  # The agent must stop for it.
        self._gateway = gateway
        self._payer = payer
        self._client = client
        self._endpoint = gateway.provider.endpoint()

    @property
    def url(self) -> str:
        return f"http://{self.address}:{self.port}"

    async def handle(self, request: web.Request) -> web.StreamResponse:
        """Answer one HTTP request of the agent, with the provider's response or with an error."""
        token = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(token.encode(errors="replace"), self.token.encode()):
            return _error_response(401, "unknown token")
        path = request.path.removeprefix("/v1")
        if request.method != "POST" or path not in self._endpoint.paths:
            return _error_response(404, f"this model is served at {', '.join(self._endpoint.paths)} under /v1")
        try:
            try:
                return await self._forward(request, path, await request.read())
            except Rejected as error:
                await self._gateway.caller.check_health(self._payer)
                return _error_response(400, str(error))
        except Exception as error:  # The run must hear of a spent budget, an outage or a full disk.
            if not self.fatal_error.done():
                self.fatal_error.set_result(error)
            status = 402 if isinstance(error, BudgetSpent) else 503
            return _error_response(status, "the gateway has stopped")

    async def _forward(self, request: web.Request, path: str, raw: bytes) -> web.StreamResponse:
        """Send a call to the provider under the budget, stream the response to the agent, and record the cost."""
        gateway = self._gateway
        meter = gateway.meter
        worst_case = gateway.caller.worst_case
        body, max_tokens = self._restrict(raw, path)
        headers = {name: request.headers[name] for name in _FORWARDED_HEADERS if name in request.headers}

        async def send_once() -> aiohttp.ClientResponse:
            try:
                return await self._send(path, body, headers)
            except TransientError as failure:
                if failure.billed:
                    meter.record(self._payer, worst_case.of(len(raw), max_tokens))
                    cap = meter.cap_passed_by(worst_case.of(len(raw), max_tokens))
                    if cap:  # What was reserved for the next try has gone on this one.
                        raise BudgetSpent(cap) from failure
                raise

        async with worst_case.reserved(len(raw), max_tokens):
            # An estimate is recorded first and corrected later, so a call cut short by a crash stays counted.
            estimate = gateway.cost(Usage(prompt_tokens=len(raw) // BYTES_PER_TOKEN))
            meter.record(self._payer, estimate)
            try:
                upstream = await gateway.caller.retrier.run(send_once)
            except (Rejected, Outage, BudgetSpent):
                meter.record(self._payer, Cost() - estimate)
                raise
            response = web.StreamResponse(headers={"content-type": upstream.content_type})
            received = bytearray()
            is_cut_off = False
            try:
                async with upstream:
                    with suppress(ConnectionError):
                        await response.prepare(request)
                    async for chunk in upstream.content.iter_any():
                        received += chunk
                        with suppress(ConnectionError):  # Read on if the agent has left, because the usage comes last.
                            await response.write(chunk)
            except (aiohttp.ClientError, TimeoutError):
                is_cut_off = True
                response.force_close()
            finally:
                usage = _reported_usage(bytes(received), path)
                if usage:
                    meter.record(self._payer, gateway.cost(usage) - estimate)
                    worst_case.learn_from(usage, len(raw), max_tokens)
                    self.usages.append(usage)
                elif is_cut_off:
                    meter.record(self._payer, worst_case.of(len(raw), max_tokens) - estimate)
                else:
                    meter.record(self._payer, gateway.cost(_guessed_usage(raw, bytes(received), max_tokens)) - estimate)
            return response

    def _restrict(self, raw: bytes, path: str) -> tuple[dict[str, Any], int]:
        """Hold a request to the configured model and to a known length, or raise `Rejected`.

        Return the body to send, and the most tokens that it can generate.
        """
        settings = self._gateway.provider.settings
        try:
            body = json.loads(raw) | {"model": settings.name}
            uses_hosted_tools = _uses_hosted_tools(body)
            max_tokens = _requested_max_tokens(body)
            samples = int(body.get("n") or 1)
        except (ValueError, TypeError, AttributeError) as error:
            raise Rejected(f"not a valid request: {error}") from error
        if uses_hosted_tools:
            raise Rejected("tools that run at the provider are not allowed: they reach the internet")
        if max_tokens <= 0:
            max_tokens = settings.max_tokens
            body[_LIMIT_FIELDS[path]] = max_tokens
        if path == "/chat/completions" and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        return body, max_tokens * max(samples, 1)

    async def _send(self, path: str, body: dict[str, Any], headers: dict[str, str]) -> aiohttp.ClientResponse:
        """Post a call once, with the real key. Return the response unread if it succeeded, and otherwise raise."""
        endpoint = self._endpoint
        try:
            url = remote.joined(endpoint.url, path)
            upstream = await self._client.post(url, json=body, headers=headers | endpoint.headers)
            if upstream.status == 200:
                return upstream
            text = await upstream.text(errors="replace")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise TransientError(f"{endpoint.url}: {error}", "unavailable") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientError(f"{endpoint.url}: {error}", "no answer", billed=True) from error
        [credential] = endpoint.headers.values()
        raise failures.from_http(upstream.status, upstream.headers, text, key=credential.removeprefix("Bearer "))


@asynccontextmanager
async def serve(gateway: Gateway, payer: str, address: str = "127.0.0.1") -> AsyncIterator[Relay]:
    """Run a relay on a free port while the block runs. Its calls are charged to `payer`."""
    timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=600)
    connector = aiohttp.TCPConnector(ssl=remote.ssl_context(gateway.provider.endpoint().url))
    async with aiohttp.ClientSession(connector=connector, timeout=timeout, trust_env=True) as client:
        relay = Relay(gateway, payer, client, address)
        app = web.Application(client_max_size=BODY_BYTES)
        app.router.add_route("*", "/{path:.*}", relay.handle)
        async with listening(app, address) as port:
            relay.port = port
            yield relay


def _uses_hosted_tools(body: dict[str, Any]) -> bool:
    """Return whether a request asks for a tool that runs at the provider, such as web search."""
    tool_types = [tool.get("type") or "" for tool in body.get("tools") or []]
    hosted_types = [tool_type for tool_type in tool_types if tool_type.startswith(_HOSTED_TOOL_PREFIXES)]
    return bool(hosted_types or body.get("mcp_servers")) or body.get("web_search_options") is not None


def _requested_max_tokens(body: dict[str, Any]) -> int:
    """Return the highest limit that a request sets on its reply, under any API's name for it, or 0 if it sets none."""
    return max(int(body.get(field) or 0) for field in _LIMIT_FIELDS.values())


def _error_response(status: int, message: str) -> web.Response:
    """Return an error that tells the agent's SDK not to retry."""
    error = {"type": "invalid_request_error", "message": message}
    return web.json_response({"type": "error", "error": error}, status=status, headers={"x-should-retry": "false"})


def _guessed_usage(sent: bytes, received: bytes, max_tokens: int) -> Usage:
    """Return the usage of a whole response that reports none. It errs high, since the JSON is counted as text."""
    return Usage(len(sent) // BYTES_PER_TOKEN, min(max_tokens, len(received) // BYTES_PER_TOKEN))


def _reported_usage(received: bytes, path: str) -> Usage | None:
    """Return the usage that a whole or streamed response reports, or None. In a stream, later counts win."""
    events = [line.removeprefix(b"data:") for line in received.splitlines() if line.startswith(b"data:")]
    if not events:  # The response was not streamed.
        events = [received]
    counts: dict[str, Any] = {}
    for raw_event in events:
        with suppress(ValueError, AttributeError):
            event = json.loads(raw_event)
            payload = event.get("message") or event.get("response") or event
            usage = payload.get("usage") or {}
            counts |= {name: value for name, value in usage.items() if value is not None}
    if not counts:
        return None
    read_usage = replies.anthropic_usage if path == "/messages" else replies.openai_usage
    try:
        return read_usage(counts)
    except (LookupError, TypeError, ValueError):
        return None
