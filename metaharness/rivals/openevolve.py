"""Runs the `openevolve` package in a process of its own, which asks the host for each reply and each evaluation."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import web

from metaharness.errors import Outage
from metaharness.listening import BODY_BYTES, listening
from metaharness.rivals.rival_search import RivalSearch
from metaharness.sandbox.base import Policy
from metaharness.sandbox.local import Unconfined


async def optimise(search: RivalSearch) -> None:
    host_error: asyncio.Future[BaseException] = asyncio.Future()

    async def chat(body: Any) -> Any:
        text = await search.call_model(body["messages"])
        return {"choices": [{"message": {"role": "assistant", "content": text}}]}

    async def evaluate(body: Any) -> Any:
        candidate = await search.submit(body["code"]) if body["proposed"] else search.find(body["code"])
        if candidate and candidate.result:
            return {"metrics": {"combined_score": candidate.result.score}, "artifacts": {}}
        return {"metrics": {"combined_score": 0.0}, "artifacts": {"error": candidate.reason if candidate else ""}}

    def as_handler(answer: Callable[[Any], Awaitable[Any]]) -> Any:
        async def handle(request: web.Request) -> web.Response:
            try:
                return web.json_response(await answer(await request.json()))
            except Exception as error:
                # The package would take an outage or a spent budget for a bad program, so it never gets an answer.
                if not host_error.done():
                    host_error.set_result(error)
                return await asyncio.Future()

        return handle

    secret = secrets.token_hex(16)
    app = web.Application(client_max_size=BODY_BYTES)
    app.router.add_post(f"/{secret}/chat/completions", as_handler(chat))
    app.router.add_post(f"/{secret}/evaluate", as_handler(evaluate))
    async with listening(app) as port:
        # A reply with no edit in it uses up one of the package's iterations but no proposal, so it may need to go on.
        while search.proposals_left > 0:
            proposals_left_before = search.proposals_left
            await _run_package(search, f"http://127.0.0.1:{port}/{secret}", host_error)
            if search.proposals_left == proposals_left_before:
                break


async def _run_package(search: RivalSearch, host_url: str, host_error: asyncio.Future[BaseException]) -> None:
    """Run the package for as many iterations as there are proposals left, or until the host meets an error."""
    folder = (search.run.private / "openevolve").absolute()
    folder.mkdir(exist_ok=True)
    (folder / "seed.py").write_text(search.source_of(search.best_seed()), "utf-8")
    (folder / "briefing.md").write_text(search.task_description, "utf-8")

    script = Path(__file__).with_name("openevolve_main.py")
    program = ["python", "-P", str(script), str(search.proposals_left), str(search.evaluator.seed)]
    # It runs no candidate, so it needs no confinement. This gives it an environment with no key, and ends it with us.
    command = Unconfined().command(program, Policy(cwd=folder, env={"HOST_URL": host_url}))
    with (folder / "output.log").open("ab") as log:
        process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log, start_new_session=True)
    exited: asyncio.Future[Any] = asyncio.ensure_future(process.wait())
    try:
        await asyncio.wait([exited, host_error], return_when=asyncio.FIRST_COMPLETED)
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await exited
    if host_error.done():
        raise host_error.result()
    if process.returncode:
        raise Outage(f"OpenEvolve ended with code {process.returncode}: see {folder / 'output.log'}.")
