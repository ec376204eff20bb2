"""Serves the report on loopback, with the run as it is at each request."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp import web

from metaharness.errors import UserError
from metaharness.listening import listening
from metaharness.report.page import facts, parts
from metaharness.report.page.rendering import as_json, render
from metaharness.runs import folder, status
from metaharness.runs.history import History
from metaharness.runs.trace import read_trace

_FILES_THAT_SHOW_PROGRESS = ("journal.jsonl", "private/test/report.json", "private/calls.sqlite-wal")


async def watch(run_path: Path, port: int, announce: Callable[[str], None]) -> None:
    """Serve the page until this is cancelled. `announce` is called with its address."""

    async def answer(request: web.Request) -> web.StreamResponse:
        if request.url.host not in ("127.0.0.1", "localhost"):  # Another site has pointed its name at this machine.
            raise web.HTTPForbidden
        try:
            response = await asyncio.to_thread(_response_to, request.path.removeprefix("/"), run_path)
        except (UserError, OSError) as error:
            return web.Response(status=500, text=str(error))
        response.headers["Cache-Control"] = "no-store"
        return response

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with listening(app, port=port) as bound_port:
        announce(f"http://127.0.0.1:{bound_port}/")
        await asyncio.Future()


def _response_to(address: str, run_path: Path) -> web.Response:
    if not folder.is_run(run_path):
        raise UserError(f"The run is no longer at {run_path}.")
    if address == "":
        return web.Response(text=render(facts.gather(History(run_path), is_live=True), {}), content_type="text/html")
    part = _version_of(run_path) if address == "version" else _part_at(address, History(run_path))
    return web.Response(text=as_json(part), content_type="application/json")


def _part_at(address: str, run: History) -> Any:
    """Return None if there is nothing at this address."""
    candidates = {str(candidate.id): candidate for candidate in run.candidates.values()}
    match address.split("/", 2):
        case ["facts"]:
            return facts.gather(run, is_live=True)
        case ["examples"]:
            return parts.examples(run)
        case ["original"]:
            return parts.original_files(run)
        case ["iteration", number] if number in map(str, run.iterations):
            return parts.transcript(run, int(number), with_outputs=True)
        case ["code", candidate_id] if candidate_id in candidates:
            return parts.code(run, candidates[candidate_id])
        case ["answers", candidate_id] if candidate_id in candidates:
            return parts.answers(run, candidates[candidate_id], with_text=True)
        case ["trace", candidate_id, name] if candidate_id in candidates:
            file = parts.trace_files(run, candidates[candidate_id]).get(name)
            return list(read_trace(file)) if file else None
    return None


def _version_of(run_path: Path) -> str:
    """Return a text that changes whenever the page would."""
    times = []
    for name in _FILES_THAT_SHOW_PROGRESS:
        try:
            times.append((run_path / name).stat().st_mtime_ns)
        except FileNotFoundError:
            times.append(0)
    return f"{times} {status.read(run_path)}"
