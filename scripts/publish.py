"""Files a tested run under `results/`, with no traces: `python scripts/publish.py RUN`."""

import ast
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from published import FORMAT, RESULTS, SPLITS, write_pages

from metaharness.api import header
from metaharness.config.setup import Setup
from metaharness.data.splits import normalise
from metaharness.errors import UserError
from metaharness.loop.heldout import Entrant
from metaharness.report import facts
from metaharness.runs import folder
from metaharness.runs.history import History
from metaharness.runs.records import Candidate
from metaharness.storage import json_line, write_atomically

_ROW_WORDS = 6  # A shorter text, such as "change my pin", may stand in a harness by chance.


def publish(path: Path, results: Path) -> Path:
    run, setup, place = History(path), header.reopen(path, []), results / path.resolve().name
    if not (report := run.test_report()) or not report["control"]:
        raise UserError(f"{path} has no held-out test with a control: run `metaharness test`, with one in test.also.")
    files, entries = {"plots.svg": facts.figure(run).encode()}, {}
    rows = _rows(setup)
    for label, candidate, source, scored in _harnesses(run, report, setup):
        if row := _row_in(source, rows):
            raise UserError(f"{label} holds a row of the data ({row!r}), which cannot be published.")
        files[f"candidates/{label}/harness.py"] = source.encode()
        for split in SPLITS:
            if split in scored and (scores := scored[split] / "scores.jsonl").exists():
                files[f"candidates/{label}/{split}.jsonl"] = scores.read_bytes()
        entries[label] = {
            "role": _role(candidate),
            "iteration": candidate.iteration if candidate.id else None,
            "status": candidate.status,
            "flags": candidate.flags,
        }
    stored, vote = folder.read_header(path), report["same_compute"]
    record = {
        "format": FORMAT,
        "proposer": run.iterations[1]["proposer"],
        "iterations": len(run.iterations),
        **{name: run.candidates[report[f"{name}_id"]].label for name in ("winner", "baseline")},
        "vote": vote and {name: vote[name] for name in ("samples", "score")},
        "candidates": entries,
        "config": setup.stored_settings,
        **{name: stored[name] for name in ("overrides", "binding", "sandbox", "versions")},
    }
    shutil.rmtree(place, ignore_errors=True)
    for name, content in (files | {"search.json": json_line(record, indent=1)}).items():
        write_atomically(place / name, content)
    write_pages(results)
    return place


def _harnesses(
    run: History, report: dict[str, Any], setup: Setup
) -> Iterator[tuple[str, Candidate, str, dict[str, Path]]]:
    """Each one's label, record and source, and the folders in which it may have been scored."""
    for each in run.candidates.values():
        private = {split: run.private / split / each.label for split in ("select", "test")}
        searched = {"search": run.experience.folder(each)} if each.result else {}
        yield each.label, each, run.sources[each.id], searched | private
    for each in map(Candidate.from_json, report["candidates"]):
        if not each.id:
            source = setup.harness(each.name).source
            yield each.name, each, source, {"test": run.private / "test" / Entrant(each, source).label}


def _role(candidate: Candidate) -> str:
    if candidate.iteration:
        return "proposed"
    return "control" if candidate.control else "seed" if candidate.id else "reference"


def _rows(setup: Setup) -> list[str]:
    texts = (normalise(item.input) for each in setup.whole_datasets for items in each.splits.values() for item in items)
    return [text for text in texts if len(text.split()) >= _ROW_WORDS]


def _row_in(source: str, rows: Sequence[str]) -> str | None:
    with suppress(SyntaxError):
        source += ast.unparse(ast.parse(source))  # This joins a text that is written over several lines.
    written = normalise(source)
    return next((row for row in rows if row in written), None)


if __name__ == "__main__":
    try:
        for name in sys.argv[1:] or [None]:
            print(publish(folder.find_run(name), RESULTS))
    except UserError as error:
        sys.exit(f"error: {error}")
