"""The report: one HTML file that needs no network, or the same page served while a run goes on."""

import asyncio
import base64
import gzip
import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any

from aiohttp import web

from metaharness.errors import UserError
from metaharness.listening import listening
from metaharness.report import facts, sheet
from metaharness.runs.history import History
from metaharness.runs.records import ranked
from metaharness.storage import write_atomically

TRACE_MB = 50.0  # Compressed. The best candidates' come first.
_HERE = Path(__file__).parent


def save(path: Path, to: Path | None, trace_mb: float = TRACE_MB) -> Path:
    """The suffix of `to` chooses the page, the plots or the table."""
    run, to = History(path), to or path / "report.html"
    if to.is_file() and not re.search(b"context.tokens", to.read_bytes()):  # Each form of ours has those words.
        raise UserError(f"{to} exists, and is not a report: give to= another name.")
    match to.suffix.lower():
        case ".html" | ".htm":
            write_atomically(to, _page(facts.everything(run), _packed(run, trace_mb)).encode())
        case ".svg":
            write_atomically(to, facts.figure(run).encode())
        case suffix if suffix in sheet.FORMATS:
            facts.sheet(run).save(to)
        case _:
            raise UserError(f"Cannot write {to}: end its name in .html, .svg, {', '.join(sheet.FORMATS)}.")
    return to


async def watch(path: Path, port: int, announce: Callable[[str], None]) -> None:
    def version() -> str:
        files = [path / "journal.jsonl", path / "private/test/report.json", path / "private/calls.sqlite-wal"]
        return str([file.stat().st_mtime_ns for file in files if file.exists()])

    async def answer(request: web.Request) -> web.StreamResponse:
        if request.url.host not in ("127.0.0.1", "localhost"):  # Another site's name, pointed at this machine.
            raise web.HTTPForbidden
        match request.path.split("/")[1:]:
            case [""]:
                return web.Response(text=_page(None, {}), content_type="text/html")
            case ["version"]:
                return web.json_response(version())
            case ["facts"]:
                return web.json_response(facts.everything(History(path)))
            case ["traces", id] if id.isdecimal() and int(id) in (run := History(path)).candidates:
                return web.json_response(facts.traces(run, run.candidates[int(id)]))
        raise web.HTTPNotFound

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with listening(app, port=port) as port:
        announce(f"http://127.0.0.1:{port}/")
        await asyncio.Future()


def _packed(run: History, megabytes: float) -> dict[int, str]:
    """The page unpacks a candidate's traces only when one is opened."""
    packed, room = {}, megabytes * 2**20
    for candidate in [*run.frontier, *ranked(run.candidates.values())]:
        if candidate.id not in packed and room > 0:
            content = gzip.compress(json.dumps(facts.traces(run, candidate)).encode(), 4, mtime=0)
            packed[candidate.id] = base64.b64encode(content).decode()
            room -= len(packed[candidate.id])
    return packed


def _page(known: dict[str, Any] | None, traces: dict[int, str]) -> str:
    """With nothing `known`, the page asks its server. Its policy lets no other script run."""
    script = (_HERE / "page.js").read_text("utf-8")
    return Template((_HERE / "page.html").read_text("utf-8")).substitute(
        script=script,
        hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        facts=json.dumps(known).replace("<", "\\u003c"),
        traces="\n".join(f'<script type="text/plain" id="traces-{id}">{text}</script>' for id, text in traces.items()),
    )
