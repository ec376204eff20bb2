"""Serves Chat Completions on loopback, and has an agent outside answer each request through a folder.

    python scripts/agent_relay.py FOLDER [--port PORT]

Request number N becomes `FOLDER/N/prompt.md`. The relay answers with the text of `FOLDER/N/reply.md`, as soon as that
file exists and has stopped growing. So a rival optimiser can use the same agent that works through `ask` and `tell`.
"""

import argparse
import asyncio
from itertools import count
from pathlib import Path

from aiohttp import web

from metaharness.listening import BODY_BYTES, listening
from metaharness.models import rough_tokens
from metaharness.storage import write_atomically

_POLL_SECONDS = 0.5


def relay(folder: Path) -> web.Application:
    async def complete(request: web.Request) -> web.Response:
        messages = (await request.json())["messages"]
        turn = next(folder / str(number) for number in count(1) if not (folder / str(number)).exists())
        write_atomically(turn / "prompt.md", "\n\n".join(message["content"] for message in messages).encode())
        print(turn, flush=True)
        reply = await _read_when_written(turn / "reply.md")
        # An agent's own counts are not known, so these are estimates.
        usage = {
            "prompt_tokens": rough_tokens.of_prompt(messages, tools=[]),
            "completion_tokens": rough_tokens.rough_count(reply),
        }
        choice = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})

    app = web.Application(client_max_size=BODY_BYTES)
    app.router.add_post("/v1/chat/completions", complete)
    return app


async def _read_when_written(file: Path) -> str:
    earlier = b""
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        content = file.read_bytes() if file.exists() else b""
        if content and content == earlier:
            return content.decode()
        earlier = content


async def serve(folder: Path, port: int) -> None:
    async with listening(relay(folder), port=port) as bound_port:
        print(f"http://127.0.0.1:{bound_port}/v1", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=0, help="by default, a free one")
    arguments = parser.parse_args()
    asyncio.run(serve(arguments.folder, arguments.port))
