"""The one port that an application can reach. It is both the gateway's HTTP end and a proxy to the granted hosts.

Each process has a token, which is in its keys, its base URLs and its proxy's address. That tells whose a request is.
"""

import asyncio
import base64
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from urllib.parse import SplitResult, urlsplit

import h11

from metaharness.apps import application, proxy
from metaharness.apps.calls import AppCalls, Response
from metaharness.listening import BODY_BYTES

_ADDRESS = "127.0.0.1"


class AppServer:
    def __init__(self, granted_hosts: Sequence[str]) -> None:
        self.port = 0
        # Each function returns what serves that process now, or None between two examples.
        self.calls_by_token: dict[str, Callable[[], AppCalls | None]] = {}
        self._granted_hosts = granted_hosts
        self._connections: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        server = await asyncio.start_server(self._accept, _ADDRESS, 0, backlog=1024)
        _, self.port = server.sockets[0].getsockname()
        try:
            yield
        finally:
            server.close()
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    def new_token(self) -> str:
        return f"sk-{secrets.token_hex(16)}"

    def variables_for(self, token: str) -> dict[str, str]:
        """Return the variables that lead the usual clients here."""
        url = f"http://{_ADDRESS}:{self.port}/{token}"
        return {
            **dict.fromkeys(application.KEY_VARIABLES, token),
            **dict.fromkeys(application.OPENAI_URL_VARIABLES, f"{url}/v1"),
            **dict.fromkeys(application.ANTHROPIC_URL_VARIABLES, url),
            **dict.fromkeys(application.PROXY_VARIABLES, f"http://app:{token}@{_ADDRESS}:{self.port}"),
            "NODE_USE_ENV_PROXY": "1",
        }

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(self._serve_connection(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        http = h11.Connection(h11.SERVER)
        with suppress(h11.ProtocolError, OSError, ValueError):
            while received := await _read_request(http, reader, writer):
                request, body = received
                target = request.target.decode()
                url = urlsplit(f"//{target}" if request.method == b"CONNECT" else target)
                is_for_us = not url.hostname or (url.hostname, url.port) == (_ADDRESS, self.port)
                calls = self._calls_of(request, url)

                if request.method == b"CONNECT" and is_for_us:  # Some clients reach even plain HTTP through a tunnel.
                    writer.write(proxy.TUNNEL_IS_OPEN)
                    http = h11.Connection(h11.SERVER)
                    continue
                if calls is None:
                    response = Response.refusal("this request belongs to no example that is in progress", 403)
                elif is_for_us:
                    path = "/" + url.path.rpartition("/v1/")[2].strip("/")
                    response = await calls.respond(request.method.decode(), path, body)
                else:
                    try:
                        await proxy.forward(request, body, url, self._granted_hosts, calls, reader, writer)
                        return
                    except proxy.NotForwarded as problem:
                        response = Response.refusal(str(problem), problem.status)
                await _send(response, http, writer)
                http.start_next_cycle()

    def _calls_of(self, request: h11.Request, url: SplitResult) -> AppCalls | None:
        headers = {name.decode(): value.decode(errors="replace") for name, value in request.headers}
        proxy_login = base64.b64decode(headers.get("proxy-authorization", "").rpartition(" ")[2]).decode()
        possible_tokens = [
            *url.path.split("/")[1:2],
            headers.get("authorization", "").removeprefix("Bearer "),
            headers.get("x-api-key", ""),
            proxy_login.partition(":")[2],
        ]
        for token in possible_tokens:
            if token in self.calls_by_token:
                return self.calls_by_token[token]()
        return None


async def _read_request(
    http: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> tuple[h11.Request, bytes] | None:
    """Return the next request and its body, or None if the client has closed the connection or sends too much."""
    request = None
    body = bytearray()
    while len(body) <= BODY_BYTES:
        event = http.next_event()
        if event is h11.NEED_DATA:
            if http.they_are_waiting_for_100_continue:
                writer.write(http.send(h11.InformationalResponse(status_code=100, headers=[])))
            http.receive_data(await reader.read(1 << 16))
        elif isinstance(event, h11.Request):
            request = event
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage) and request:
            return request, bytes(body)
        else:
            break
    return None


async def _send(response: Response, http: h11.Connection, writer: asyncio.StreamWriter) -> None:
    headers = [("content-type", response.content_type), ("content-length", str(len(response.body)))]
    head = http.send(h11.Response(status_code=response.status, headers=headers))
    writer.write(head + http.send(h11.Data(response.body)) + http.send(h11.EndOfMessage()))
    await writer.drain()
