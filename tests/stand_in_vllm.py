"""Stands in for vLLM's image in the stack. It prints how it was started, and passes each connection to UPSTREAM."""

import asyncio
import json
import os
import sys


async def pipe(reader, writer):
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()


async def forward(reader, writer):
    host, port = os.environ["UPSTREAM"].split()
    upstream_reader, upstream_writer = await asyncio.open_connection(host, port)
    await asyncio.gather(pipe(reader, upstream_writer), pipe(upstream_reader, writer), return_exceptions=True)


async def main():
    print(json.dumps({"arguments": " ".join(sys.argv[1:]), "variables": dict(os.environ)}), flush=True)
    server = await asyncio.start_server(forward, "0.0.0.0", 8000)
    await server.serve_forever()


asyncio.run(main())
