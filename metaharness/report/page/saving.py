"""Writes a report to a file."""

import base64
import gzip
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from metaharness.errors import UserError
from metaharness.heldout.selection import without_repeats
from metaharness.report import plots, result_table
from metaharness.report.candidates_table import candidates_table
from metaharness.report.page import facts, parts
from metaharness.report.page.rendering import as_json, render
from metaharness.reporter import Reporter, SilentReporter
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, ranked
from metaharness.runs.trace import read_trace
from metaharness.storage import write_atomically

TRACE_MB = 50.0  # The most that the compressed examples, answers and traces add to a page.

# Only a file that has one of these is overwritten.
_SIGNS_OF_A_REPORT = (
    rb'<script type="application/json" id="facts">',
    rb"(?s)\A<svg.*>search score<",
    rb"\A\W*id\W+name\W+iteration\W+status\W",  # The headings, in CSV or Markdown.
    rb'\A\[\s*\{\s*"id": \d+,\s*"name": .*\s*"iteration": ',
)
_BUNDLE_BYTES = 1_000_000  # Traces are packed in bundles of about this size. To show one, a browser unpacks its bundle.


def save(run_path: Path, to: Path | None, trace_mb: float = TRACE_MB, reporter: Reporter | None = None) -> Path:
    """Write a report, and return its path. The suffix of `to` chooses between the page, the plots and the table."""
    run = History(run_path)
    if to is None:
        to = run_path / "report.html"
    if to.is_file() and not any(re.search(sign, to.read_bytes()) for sign in _SIGNS_OF_A_REPORT):
        raise UserError(f"{to} exists, and is not a report: give to= another name.")
    suffix = to.suffix.lower()
    if suffix in (".html", ".htm"):
        write_atomically(to, _whole_page(run, trace_mb, reporter or SilentReporter()).encode())
    elif suffix == ".svg":
        write_atomically(to, plots.search_figure(run).encode())
    elif suffix in result_table.FORMATS:
        candidates_table(run).save(to)
    else:
        raise UserError(f"Cannot write {to}: end its name in .html, .svg, {', '.join(result_table.FORMATS)}.")
    return to


class _Packer:
    """Collects the parts of a page as base64 of gzipped JSON, by their addresses."""

    def __init__(self, megabytes: float) -> None:
        self.packed: dict[str, str] = {}
        self._bytes_left = megabytes * 2**20

    @property
    def has_room(self) -> bool:
        return self._bytes_left > 0

    def add(self, address: str, part: Any, *, uses_room: bool = True) -> None:
        content = gzip.compress(as_json(part).encode(), compresslevel=4, mtime=0)
        self.packed[address] = base64.b64encode(content).decode()
        if uses_room:
            self._bytes_left -= len(self.packed[address])


def _whole_page(run: History, trace_mb: float, reporter: Reporter) -> str:
    """Code, scores and the proposer's words are always in it. The text of examples goes in until the room is used."""
    run_facts = facts.gather(run, is_live=False)
    leading = [run.candidates[run_facts[role]] for role in ("winner", "baseline") if run_facts[role]]
    candidates = without_repeats([*leading, *run.frontier, *ranked(run.candidates.values())])

    packer = _Packer(trace_mb)
    packer.add("original", parts.original_files(run), uses_room=False)
    for number in run.iterations:
        packer.add(f"iteration/{number}", parts.transcript(run, number, with_outputs=trace_mb > 0), uses_room=False)
    packer.add("examples", parts.examples(run) if packer.has_room else {})
    with reporter.step("reading the answers", len(candidates), "candidates") as advance:
        for done, candidate in enumerate(candidates, 1):
            packer.add(f"code/{candidate.id}", parts.code(run, candidate), uses_room=False)
            packer.add(f"answers/{candidate.id}", parts.answers(run, candidate, with_text=packer.has_room))
            advance(done)
    with reporter.step("packing the traces", len(candidates), "candidates") as advance:
        for done, candidate in enumerate(candidates, 1):
            if packer.has_room:
                _pack_traces(run, candidate, packer)
            advance(done)
    return render(run_facts, packer.packed)


def _pack_traces(run: History, candidate: Candidate, packer: _Packer) -> None:
    """Add the bundles `traces/ID/NUMBER`, and `traces/ID`, which gives the number of each trace's bundle."""
    files = parts.trace_files(run, candidate)
    bundle_numbers: dict[str, int] = {}
    for number, names in enumerate(_in_bundles(files)):
        if not packer.has_room:
            break
        packer.add(f"traces/{candidate.id}/{number}", {name: list(read_trace(files[name])) for name in names})
        bundle_numbers |= dict.fromkeys(names, number)
    packer.add(f"traces/{candidate.id}", bundle_numbers)


def _in_bundles(files: dict[str, Path]) -> Iterator[Sequence[str]]:
    names: list[str] = []
    size = 0
    for name, file in files.items():
        names.append(name)
        size += file.stat().st_size
        if size > _BUNDLE_BYTES:
            yield names
            names = []
            size = 0
    if names:
        yield names
