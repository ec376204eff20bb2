"""Runs an HTTP server for the length of an `async with` block."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from metaharness.errors import UserError

BODY_BYTES = 64 * 1024 * 1024  # The largest request body that a server accepts.


@asynccontextmanager
async def listening(app: web.Application, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[int]:
    """Serve `app`, and yield its port. By default the system picks a free one."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, OverflowError) as error:
            raise UserError(f"Cannot listen on {host}:{port} ({error}): give another port=.") from error
        _, bound_port, *_ = runner.addresses[0]
        yield bound_port
    finally:
        await runner.cleanup()
