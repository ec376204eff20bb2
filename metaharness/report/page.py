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
from metaharness.report import facts, plots, result_table
from metaharness.runs.history import History
from metaharness.runs.records import ranked
from metaharness.storage import write_atomically

TRACE_MB = 50.0  # The most that the compressed traces add to a page.

_HERE = Path(__file__).parent
_SIGN_OF_A_REPORT = re.compile(b"context.tokens")  # A report has these words in every format.
_FILES_THAT_SHOW_PROGRESS = ("journal.jsonl", "private/test/report.json", "private/calls.sqlite-wal")


def save(run_path: Path, to: Path | None, trace_mb: float = TRACE_MB) -> Path:
    """Write a report, and return its path. The suffix of `to` chooses between the page, the plots and the table."""
    run = History(run_path)
    if to is None:
        to = run_path / "report.html"
    if to.is_file() and not _SIGN_OF_A_REPORT.search(to.read_bytes()):
        raise UserError(f"{to} exists, and is not a report: give to= another name.")
    suffix = to.suffix.lower()
    if suffix in (".html", ".htm"):
        write_atomically(to, _render(facts.for_page(run), _compressed_traces(run, trace_mb)).encode())
    elif suffix == ".svg":
        write_atomically(to, plots.search_figure(run).encode())
    elif suffix in result_table.FORMATS:
        facts.candidates_table(run).save(to)
    else:
        raise UserError(f"Cannot write {to}: end its name in .html, .svg, {', '.join(result_table.FORMATS)}.")
    return to


async def watch(run_path: Path, port: int, announce: Callable[[str], None]) -> None:
    """Serve the page on loopback until this is cancelled. `announce` is called with its address."""

    async def answer(request: web.Request) -> web.StreamResponse:
        if request.url.host not in ("127.0.0.1", "localhost"):  # Another site has pointed its name at this machine.
            raise web.HTTPForbidden
        match request.path.split("/")[1:]:
            case [""]:
                return web.Response(text=_render(None, {}), content_type="text/html")
            case ["version"]:
                return web.json_response(_version_of(run_path))
            case ["facts"]:
                return web.json_response(facts.for_page(History(run_path)))
            case ["traces", candidate_id] if candidate_id.isdecimal():
                run = History(run_path)
                if int(candidate_id) in run.candidates:
                    return web.json_response(facts.traces(run, run.candidates[int(candidate_id)]))
        raise web.HTTPNotFound

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with listening(app, port=port) as bound_port:
        announce(f"http://127.0.0.1:{bound_port}/")
        await asyncio.Future()


def _version_of(run_path: Path) -> str:
    """Return a text that changes whenever the page would."""
    files = [run_path / name for name in _FILES_THAT_SHOW_PROGRESS]
    return str([file.stat().st_mtime_ns for file in files if file.exists()])


def _compressed_traces(run: History, megabytes: float) -> dict[int, str]:
    """Return each candidate's traces as base64 of gzipped JSON, by id. The best come first, until the room is used."""
    compressed = {}
    bytes_left = megabytes * 2**20
    for candidate in [*run.frontier, *ranked(run.candidates.values())]:
        if candidate.id not in compressed and bytes_left > 0:
            content = gzip.compress(json.dumps(facts.traces(run, candidate)).encode(), compresslevel=4, mtime=0)
            compressed[candidate.id] = base64.b64encode(content).decode()
            bytes_left -= len(compressed[candidate.id])
    return compressed


def _render(run_facts: dict[str, Any] | None, traces: dict[int, str]) -> str:
    """Return the page. With no facts, it asks its server for them. Its security policy lets no other script run."""
    script = (_HERE / "page.js").read_text("utf-8")
    trace_elements = [
        f'<script type="text/plain" id="traces-{candidate_id}">{text}</script>' for candidate_id, text in traces.items()
    ]
    return Template((_HERE / "page.html").read_text("utf-8")).substitute(
        script=script,
        hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        facts=json.dumps(run_facts).replace("<", "\\u003c"),
        traces="\n".join(trace_elements),
    )
