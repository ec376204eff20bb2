"""Copies a tested run to `results/`, without its traces, and writes the pages there again.

python scripts/publish.py [RUN ...]
"""

import ast
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from published import FORMAT, RESULTS, write_pages

from metaharness.config.experiment import Experiment
from metaharness.config.harnesses import load_harness
from metaharness.config.loading import stored_config
from metaharness.config.overrides import Overrides
from metaharness.data.splits import normalise
from metaharness.errors import UserError
from metaharness.heldout.result import TestedHarness
from metaharness.report.plots import search_figure
from metaharness.runs import folder
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.history import History
from metaharness.runs.records import Candidate
from metaharness.storage import json_line, write_atomically

_MIN_ROW_WORDS = 6  # A shorter text, such as "change my pin", may stand in a harness by chance.


@dataclass(frozen=True)
class HarnessToPublish:
    label: str
    candidate: Candidate  # Its id is 0 if it was no part of the search.
    files: HarnessFiles
    folders: Mapping[str, Path]  # Where the run may hold its scores, by split.

    @property
    def role(self) -> str:
        if not self.candidate.is_seed:
            return "proposed"
        if self.candidate.control:
            return "control"
        return "seed" if self.candidate.id else "reference"

    def to_json(self) -> dict[str, Any]:
        return {
            "role": self.role,
            "iteration": self.candidate.iteration if self.candidate.id else None,
            "status": self.candidate.status,
            "flags": self.candidate.flags,
        }

    def write_to(self, destination: Path) -> None:
        """Write the harness's code, and its scores on each split that it was scored on."""
        self.files.write_to(destination)
        for split, scores_folder in self.folders.items():
            scores_file = scores_folder / "scores.jsonl"
            if scores_file.exists():
                write_atomically(destination / f"{split}.jsonl", scores_file.read_bytes())


def publish(path: Path, results: Path) -> Path:
    """Publish the run at `path`, in the place of any search of the same name, and return its folder in `results`."""
    run = History(path)
    header = folder.read_header(path)
    experiment = Experiment.build(stored_config(header, Overrides()))
    report = run.test_report()
    if experiment.metric:
        raise UserError(f"{path} is scored by {experiment.metric.name}, which published scores cannot reproduce.")
    if not report or not report.get("control"):
        raise UserError(f"{path} has no held-out test with a control: run `metaharness test`, with one in test.also.")
    harnesses = [*_searched_harnesses(run), *_only_tested_harnesses(run, report, experiment)]
    _check_no_data_in_code(harnesses, experiment)

    figure = search_figure(run)
    vote = report["same_compute"]
    record = {
        "format": FORMAT,
        "proposer": run.iterations[1].turn.proposer,
        "iterations": len(run.iterations),
        "winner": run.candidates[report["winner_id"]].label,
        "baseline": run.candidates[report["baseline_id"]].label,
        "vote": {"samples": vote["samples"], "score": vote["score"]} if vote else None,
        "candidates": {harness.label: harness.to_json() for harness in harnesses},
        "config": experiment.values_to_store(),
        **{name: header[name] for name in ("overrides", "binding", "sandbox", "versions")},
    }

    destination = results / path.resolve().name
    shutil.rmtree(destination, ignore_errors=True)
    write_atomically(destination / "plots.svg", figure.encode())
    for harness in harnesses:
        harness.write_to(destination / "candidates" / harness.label)
    write_atomically(destination / "search.json", json_line(record, indent=1))
    write_pages(results)
    return destination


def _searched_harnesses(run: History) -> list[HarnessToPublish]:
    harnesses = []
    for candidate in run.candidates.values():
        folders = {split: run.private / split / candidate.label for split in ("select", "test")}
        if candidate.result:  # Without one, its scores cover only a part of the search set.
            folders["search"] = run.experience.folder(candidate)
        harnesses.append(HarnessToPublish(candidate.label, candidate, run.files[candidate.id], folders))
    return harnesses


def _only_tested_harnesses(run: History, report: Mapping[str, Any], experiment: Experiment) -> list[HarnessToPublish]:
    """Return the harnesses that `test.also` added to the held-out test."""
    harnesses = []
    for stored_candidate in report["candidates"]:
        candidate = Candidate.from_json(stored_candidate)
        if candidate.id == 0:
            files = load_harness(candidate.name, experiment.task).files
            test_folder = run.private / "test" / TestedHarness(candidate, files).folder_name
            if not test_folder.is_dir():
                raise UserError(f"{candidate.name} has changed since it was tested: run `metaharness test` again.")
            harnesses.append(HarnessToPublish(candidate.name, candidate, files, {"test": test_folder}))
    return harnesses


def _check_no_data_in_code(harnesses: Sequence[HarnessToPublish], experiment: Experiment) -> None:
    """Raise `UserError` if a file of any harness holds the input of an example."""
    rows = _data_rows(experiment)
    for harness in harnesses:
        for source in harness.files.by_path.values():
            row = _find_row(source, rows)
            if row:
                raise UserError(f"{harness.label} holds a row of the data ({row!r}), which cannot be published.")


def _data_rows(experiment: Experiment) -> list[str]:
    """Return the normalised input of every example that is too long to stand in a harness by chance."""
    inputs = []
    for dataset in experiment.data.whole:
        for items in dataset.splits.values():
            inputs += [normalise(item.input) for item in items]
    return [text for text in inputs if len(text.split()) >= _MIN_ROW_WORDS]


def _find_row(source: str, rows: Sequence[str]) -> str | None:
    """Return the first of the rows that the source holds, or None."""
    with suppress(SyntaxError):
        source += ast.unparse(ast.parse(source))  # This joins a text that is written over several lines.
    normalised_source = normalise(source)
    return next((row for row in rows if row in normalised_source), None)


def main() -> None:
    run_names = sys.argv[1:] if len(sys.argv) > 1 else [None]  # None stands for the latest run.
    try:
        for name in run_names:
            print(publish(folder.find_run(name), RESULTS))
    except UserError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
