"""Connects an application to a host that the user has granted, and to no other."""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from urllib.parse import SplitResult

import h11

from metaharness.apps.calls import AppCalls

TUNNEL_IS_OPEN = b"HTTP/1.1 200 OK\r\n\r\n"

_WEB_PORTS = (80, 443)  # A host that is granted without a port has these.
_CONNECT_SECONDS = 20
_HEADERS_OF_THIS_HOP = (b"host", b"connection", b"content-length", b"transfer-encoding", b"expect")


class NotForwarded(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def is_granted(host: str, port: int, grants: Sequence[str]) -> bool:
    for grant in grants:
        pattern, _, granted_port = grant.lower().partition(":")
        ports = [int(granted_port)] if granted_port else _WEB_PORTS
        if fnmatchcase(host, pattern) and port in ports:
            return True
    return False


async def forward(
    request: h11.Request,
    body: bytes,
    url: SplitResult,
    grants: Sequence[str],
    calls: AppCalls,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    """Serve a tunnel until it closes, or one plain request. Raise `NotForwarded` if the host is refused or is down."""
    host = url.hostname or ""
    port = url.port or 80
    name = host if port in _WEB_PORTS else f"{host}:{port}"
    if not is_granted(host, port, grants):
        message = f"the host {name} is not granted"
        calls.note_refusal("host", message, host=name)
        raise NotForwarded(message, 403)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            host_reader, host_writer = await asyncio.open_connection(host, port)
    except OSError as error:
        raise NotForwarded(f"{name} cannot be reached: {error!r}", 502) from error

    calls.job.trace.add("log", fields={"host": name})
    with closing(host_writer):
        if request.method == b"CONNECT":
            writer.write(TUNNEL_IS_OPEN)
            await asyncio.gather(_copy(reader, host_writer), _copy(host_reader, writer))
        else:
            host_writer.write(_as_sent_to_the_host(request, body, url))
            await _copy(host_reader, writer)


def _as_sent_to_the_host(request: h11.Request, body: bytes, url: SplitResult) -> bytes:
    headers = [
        (name, value)
        for name, value in request.headers
        if name not in _HEADERS_OF_THIS_HOP and not name.startswith(b"proxy-")
    ]
    headers += [(b"host", url.netloc.rpartition("@")[2].encode()), (b"connection", b"close")]
    headers.append((b"content-length", str(len(body)).encode()))
    target = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
    return h11.Connection(h11.CLIENT).send(h11.Request(method=request.method, target=target, headers=headers)) + body


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
