"""The gateway over HTTP, for agents. They hold a throwaway token; the key and the budget stay here."""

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
from metaharness.models import anthropic, openai, remote
from metaharness.models.base import TransientError, Usage
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost

_PASSED_HEADERS = ("anthropic-version", "anthropic-beta", "user-agent")
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Relay:
    """Forwards Messages, Chat Completions and Responses calls to one model. They are metered, and never replayed."""

    def __init__(self, gateway: Gateway, payer: str, client: aiohttp.ClientSession, address: str) -> None:
        self.token = f"mh-{secrets.token_hex(16)}"
        self.address, self.port = address, 0
        self.usages: list[Usage] = []
        self.fault: asyncio.Future[Exception] = asyncio.Future()  # Why the client must be stopped.
        self._gateway, self._payer, self._client = gateway, payer, client
        self._endpoint = gateway.provider.endpoint()

    @property
    def url(self) -> str:
        return f"http://{self.address}:{self.port}"

    async def handle(self, request: web.Request) -> web.StreamResponse:
        token = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(token.encode(errors="replace"), self.token.encode()):
            return _refusal(401, "unknown token")
        path = request.path.removeprefix("/v1")
        if request.method != "POST" or path not in self._endpoint.paths:
            return _refusal(404, f"this model is served at {', '.join(self._endpoint.paths)} under /v1")
        try:
            try:
                return await self._forward(request, path, await request.read())
            except Rejected as error:
                await self._gateway.check_health()
                return _refusal(400, str(error))
        except Exception as error:  # The budget, an outage or a full disk: the run's owner must hear of it.
            if not self.fault.done():
                self.fault.set_result(error)
            return _refusal(402 if isinstance(error, BudgetSpent) else 503, "the gateway has stopped")

    async def _forward(self, request: web.Request, path: str, raw: bytes) -> web.StreamResponse:
        gateway, meter = self._gateway, self._gateway.meter
        body, max_tokens = self._pinned(raw, path)
        headers = {name: request.headers[name] for name in _PASSED_HEADERS if name in request.headers}
        async with meter.admit(gateway.worst_case(len(raw), max_tokens)):
            # Booked first and corrected after, so a call cut short by a crash stays counted.
            booked = gateway.cost(Usage(len(raw) // 4))
            meter.record(self._payer, booked)
            try:
                upstream = await gateway.retrier.run(lambda: self._send(path, body, headers))
            except (Rejected, Outage):
                meter.record(self._payer, Cost() - booked)
                raise
            response = web.StreamResponse(headers={"content-type": upstream.content_type})
            received = bytearray()
            try:
                async with upstream:
                    with suppress(ConnectionError):
                        await response.prepare(request)
                    async for chunk in upstream.content.iter_any():
                        received += chunk
                        with suppress(ConnectionError):  # Read on if the client has left: the bill comes last.
                            await response.write(chunk)
            except (aiohttp.ClientError, TimeoutError):
                response.force_close()
            finally:
                if usage := _usage(bytes(received), path):
                    meter.record(self._payer, gateway.cost(usage) - booked)
                    self.usages.append(usage)
            return response

    def _pinned(self, raw: bytes, path: str) -> tuple[dict[str, Any], int]:
        """The request, held to the configured model and to a known length."""
        settings = self._gateway.provider.settings
        try:
            body = json.loads(raw) | {"model": settings.name}
            hosted = [tool["type"] for tool in body.get("tools") or [] if _runs_at_the_vendor(tool.get("type") or "")]
            limit = next((int(body[name]) for name in _LIMIT_FIELDS if body.get(name)), 0)
            samples = int(body.get("n") or 1)
        except (ValueError, TypeError, AttributeError) as error:
            raise Rejected(f"not a valid request: {error}") from error
        if hosted or body.get("mcp_servers") or body.get("web_search_options") is not None:
            raise Rejected("tools that run at the provider are not allowed: they reach the internet")
        if limit <= 0:
            limit = settings.max_tokens
            body[_LIMIT_FIELDS[("/messages", "/chat/completions", "/responses").index(path)]] = limit
        if path == "/chat/completions" and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        return body, limit * max(samples, 1)

    async def _send(self, path: str, body: dict[str, Any], headers: dict[str, str]) -> aiohttp.ClientResponse:
        endpoint = self._endpoint
        try:
            upstream = await self._client.post(endpoint.url + path, json=body, headers=headers | endpoint.headers)
            if upstream.status == 200:
                return upstream
            text = await upstream.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientError(f"{endpoint.url}: {error}") from error
        [credential] = endpoint.headers.values()
        raise remote.failure(upstream.status, upstream.headers, text, credential.removeprefix("Bearer "))


@asynccontextmanager
async def serve(gateway: Gateway, payer: str, address: str = "127.0.0.1") -> AsyncIterator[Relay]:
    timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=600)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as client:
        relay = Relay(gateway, payer, client, address)
        app = web.Application(client_max_size=BODY_BYTES)
        app.router.add_route("*", "/{path:.*}", relay.handle)
        async with listening(app, address) as relay.port:
            yield relay


def _runs_at_the_vendor(kind: str) -> bool:
    return kind.startswith(("web_", "code_", "mcp", "file_search", "image_generation"))


def _refusal(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "message": message}
    return web.json_response({"type": "error", "error": error}, status=status, headers={"x-should-retry": "false"})


def _usage(received: bytes, path: str) -> Usage | None:
    """The last counts in a reply, whole or streamed."""
    events = [line[5:] for line in received.splitlines() if line.startswith(b"data:")] or [received]
    counts: dict[str, Any] = {}
    for event in events:
        with suppress(ValueError, AttributeError):
            found = json.loads(event)
            usage = (found.get("message") or found.get("response") or found).get("usage") or {}
            counts |= {name: value for name, value in usage.items() if value is not None}
    with suppress(LookupError, TypeError, ValueError):
        return (anthropic if path == "/messages" else openai).read_usage(counts) if counts else None
    return None
