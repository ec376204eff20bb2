"""The `openevolve` package, in a process of its own. It asks the host for each reply and each evaluation."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import web

from metaharness.compare.arena import Arena
from metaharness.errors import Outage
from metaharness.listening import BODY_BYTES, listening
from metaharness.sandbox.base import Policy
from metaharness.sandbox.local import Unconfined


async def optimise(arena: Arena) -> None:
    fault: asyncio.Future[BaseException] = asyncio.Future()

    async def chat(body: Any) -> Any:
        return {"choices": [{"message": {"role": "assistant", "content": await arena.ask(body["messages"])}}]}

    async def evaluate(body: Any) -> Any:
        found = await arena.submit(body["code"]) if body["proposed"] else arena.known(body["code"])
        if found and found.result:
            return {"metrics": {"combined_score": found.result.score}, "artifacts": {}}
        return {"metrics": {"combined_score": 0.0}, "artifacts": {"error": found.reason if found else ""}}

    def handler(answer: Callable[[Any], Awaitable[Any]]) -> Any:
        async def handle(request: web.Request) -> web.Response:
            try:
                return web.json_response(await answer(await request.json()))
            except Exception as error:  # The budget or an outage. The package would take it for a bad program.
                if not fault.done():
                    fault.set_result(error)
                return await asyncio.Future()

        return handle

    app, secret = web.Application(client_max_size=BODY_BYTES), secrets.token_hex(16)
    app.add_routes(
        [web.post(f"/{secret}/chat/completions", handler(chat)), web.post(f"/{secret}/evaluate", handler(evaluate))]
    )
    async with listening(app) as port:
        before = None
        while 0 < arena.left != before:  # A reply with no edit in it never reaches the evaluator.
            before = arena.left
            await _evolve(arena, f"http://127.0.0.1:{port}/{secret}", fault)


async def _evolve(arena: Arena, url: str, fault: asyncio.Future[BaseException]) -> None:
    home = (arena.run.private / "openevolve").absolute()
    home.mkdir(exist_ok=True)
    (home / "seed.py").write_text(arena.run.sources[arena.best_seed.id], "utf-8")
    (home / "briefing.md").write_text(arena.briefing, "utf-8")
    program = [
        "python",
        "-P",
        str(Path(__file__).with_name("openevolve_main.py")),
        str(arena.left),
        str(arena.bench.seed),
    ]
    # It runs no candidate. The supervisor gives it an environment with no key, and ends it with the host.
    command = Unconfined().command(program, Policy(cwd=home, env={"HOST_URL": url}))
    with (home / "output.log").open("ab") as log:
        process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log, start_new_session=True)
    ending: asyncio.Future[Any] = asyncio.ensure_future(process.wait())
    try:
        await asyncio.wait([ending, fault], return_when=asyncio.FIRST_COMPLETED)
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await ending
    if fault.done():
        raise fault.result()
    if process.returncode:
        raise Outage(f"OpenEvolve ended with code {process.returncode}: see {home / 'output.log'}.")
