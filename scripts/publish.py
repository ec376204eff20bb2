"""Copies a tested run to `results/`, without its traces, and writes the pages there again.

python scripts/publish.py [RUN ...] [--seed-from SEARCH]
"""

import argparse
import ast
import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from format_misses import format_misses
from published import FORMAT, PARTIAL, RESULTS, ROOT, VOTE, WITHOUT_MODEL, PublishedSearch
from result_pages import write_pages

from metaharness.config.experiment import Experiment
from metaharness.config.loading import stored_config
from metaharness.config.overrides import Overrides
from metaharness.data.dataset import Dataset
from metaharness.data.splits import normalise
from metaharness.errors import UserError
from metaharness.heldout.result import TestedHarness
from metaharness.heldout.votes import majorities_in
from metaharness.models.ledger import Cost, Ledger
from metaharness.report.plots import search_figure
from metaharness.runs import folder
from metaharness.runs.experience import read_outcomes
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, ExampleKey, Outcome, example_scores
from metaharness.storage import json_line, write_atomically

# These fields of an outcome are left out where they are empty, to keep the folder small.
_OPTIONAL_FIELDS = ("timed_out", "ungraded", "provider_failed", "usd", "metrics", "dropped")
_MIN_ROW_WORDS = 6  # A shorter text, such as "change my pin", may stand in a harness by chance.


@dataclass(frozen=True)
class HarnessToPublish:
    label: str
    candidate: Candidate  # Its id is 0 if it was no part of the search.
    files: HarnessFiles
    folders: Mapping[str, Path]  # Where the run may hold its scores, by the name of the file to publish.

    @property
    def role(self) -> str:
        if not self.candidate.is_seed:
            return "proposed"
        if self.candidate.control:
            return "control"
        return "seed" if self.candidate.id else "reference"

    def to_json(self, datasets: Sequence[Dataset]) -> dict[str, Any]:
        return {
            "role": self.role,
            "iteration": self.candidate.iteration if self.candidate.id else None,
            "status": self.candidate.status,
            "flags": self.candidate.flags,
            "format_misses": format_misses(self.folders["test"], datasets),
        }

    def write_to(self, destination: Path) -> None:
        """Write the harness's code, and its outcomes on each split that it was scored on."""
        self.files.write_to(destination)
        for name, scores_folder in self.folders.items():
            lines = [json_line(_without_empty_fields(outcome)) for outcome in read_outcomes(scores_folder)]
            if lines:
                write_atomically(destination / f"{name}.jsonl", b"".join(lines))


def publish(path: Path, results: Path, seed_from: str | None = None) -> Path:
    """Publish the run at `path`, in the place of any search of the same name, and return its folder in `results`.

    `seed_from` names a published search whose test and vote of the best seed this one is to share.
    """
    run = History(path)
    header = folder.read_header(path)
    experiment = Experiment.build(stored_config(header, Overrides()))
    report = run.test_report()
    if experiment.metric:
        raise UserError(f"{path} is scored by {experiment.metric.name}, which published scores cannot reproduce.")
    if not report or "winner_id" not in report:
        raise UserError(f"{path} has no held-out test: run `metaharness test`.")
    harnesses = [*_searched_harnesses(run), *_only_tested_harnesses(run, report, experiment)]
    _check_no_data_in_code(harnesses, experiment)
    record = _record_of(run, report, harnesses, experiment)
    record |= {name: header[name] for name in ("overrides", "binding", "sandbox", "versions")}
    earlier = PublishedSearch(results / seed_from) if seed_from else None
    if earlier:
        _check_same_seed(earlier, record, run.files[report["baseline_id"]])
        _check_seed_scored_alike(earlier, run.private / "test" / record["baseline"])

    figure = search_figure(run)
    destination = results / path.resolve().name
    shutil.rmtree(destination, ignore_errors=True)
    write_atomically(destination / "plots.svg", figure.encode())
    for harness in harnesses:
        harness.write_to(destination / "candidates" / harness.label)
    _write_checks_of_the_gain(run, record, experiment, destination)
    if earlier:
        _share_seed(earlier, record, destination)
    # A path inside the repository, such as an example application's, is stored as seen from its root.
    content = json.dumps(record, indent=1).replace(f"{ROOT}/", "")
    write_atomically(destination / "search.json", f"{content}\n".encode())
    write_pages(results)
    return destination


def _record_of(
    run: History, report: Mapping[str, Any], harnesses: Sequence[HarnessToPublish], experiment: Experiment
) -> dict[str, Any]:
    vote = report["same_compute"]
    baseline = run.candidates[report["baseline_id"]]
    reference = baseline.label
    test_settings = []
    against = report["transfer"]["against"]
    if against != baseline.name:
        reference = next(harness.label for harness in harnesses if harness.candidate.name == against)
        test_settings.append(f"test.against={against}")
    tested_ids = {candidate["id"] for candidate in report["candidates"]}
    if any(seed.result and seed.id not in tested_ids for seed in run.seeds):
        test_settings.append("test.winner_only=true")
        if vote:
            test_settings.append(f"test.votes={vote['samples']}")
    with closing(Ledger(run.private / "calls.sqlite")) as ledger:
        probes = ledger.spent().get("search/probes", Cost())
    return {
        "format": FORMAT,
        "proposer": run.iterations[1].turn.proposer if run.iterations else None,
        "iterations": len(run.iterations),
        "probe_calls": probes.calls,
        "winner": run.candidates[report["winner_id"]].label,
        "baseline": baseline.label,
        "reference": reference,
        "vote": {name: vote[name] for name in ("samples", "score", "calls", "tokens")} if vote else None,
        "test_settings": test_settings,
        "candidates": {harness.label: harness.to_json(experiment.data.sampled) for harness in harnesses},
        "config": experiment.values_to_store(),
    }


def _write_checks_of_the_gain(
    run: History, record: Mapping[str, Any], experiment: Experiment, destination: Path
) -> None:
    """Write the winner's scores without the model, and the scores of the best seed's vote."""
    silenced = read_outcomes(run.private / "test" / record["winner"] / "without-model")
    file = destination / "candidates" / record["winner"] / f"{WITHOUT_MODEL}.jsonl"
    _write_scores(file, [(outcome.key, outcome.score) for outcome in silenced])
    if record["vote"]:
        test_folder = run.private / "test" / record["baseline"]
        majorities = majorities_in(test_folder, record["vote"]["samples"], experiment.task, experiment.data.sampled)
        file = destination / "candidates" / record["baseline"] / f"{VOTE}.jsonl"
        _write_scores(file, [(key, answer.score) for key, [answer] in majorities.items()])


def _write_scores(file: Path, scores: Iterable[tuple[ExampleKey, float]]) -> None:
    lines = [
        json_line({"dataset": dataset, "example": example, "score": score}) for (dataset, example), score in scores
    ]
    write_atomically(file, b"".join(lines))


def _without_empty_fields(outcome: Outcome) -> dict[str, Any]:
    return {name: value for name, value in vars(outcome).items() if value or name not in _OPTIONAL_FIELDS}


def _check_same_seed(earlier: PublishedSearch, record: Mapping[str, Any], seed: HarnessFiles) -> None:
    if not earlier.folder.is_dir():
        raise UserError(f"{earlier.name} is not published: correct --seed-from.")
    parts = ("data", "model", "task", "seed")
    has_same_set_up = all(earlier.record["binding"][part] == record["binding"][part] for part in parts)
    if not has_same_set_up or earlier.baseline.files != seed:
        raise UserError(f"{earlier.name} has another set-up or another best seed, so its test cannot be shared.")


def _check_seed_scored_alike(earlier: PublishedSearch, own_test_folder: Path) -> None:
    """Another processor can shift a local model's scores. A shared test would count that shift as the winner's gain."""
    shift = earlier.baseline.gain_over(example_scores(read_outcomes(own_test_folder)))
    if shift.verdict != "no clear gain":
        raise UserError(
            f"The best seed's test score differs from that in {earlier.name} by {100 * abs(shift.mean):.1f} points, "
            "which is beyond chance: leave out --seed-from."
        )


def _share_seed(earlier: PublishedSearch, record: dict[str, Any], destination: Path) -> None:
    """Put an earlier search's test and vote of the best seed in the place of this search's own."""
    for name in ("test", VOTE):
        shared = earlier.baseline.folder / f"{name}.jsonl"
        own = destination / "candidates" / record["baseline"] / shared.name
        own.unlink(missing_ok=True)
        if shared.exists():
            shutil.copyfile(shared, own)
    record["candidates"][record["baseline"]]["format_misses"] = earlier.baseline.format_misses
    record["vote"] = earlier.record["vote"]
    record["seed_tested_in"] = earlier.name


def _searched_harnesses(run: History) -> list[HarnessToPublish]:
    harnesses = []
    for candidate in run.candidates.values():
        folders = {split: run.private / split / candidate.label for split in ("select", "test")}
        folders["search" if candidate.result else PARTIAL] = run.experience.folder(candidate)
        harnesses.append(HarnessToPublish(candidate.label, candidate, run.files[candidate.id], folders))
    return harnesses


def _only_tested_harnesses(run: History, report: Mapping[str, Any], experiment: Experiment) -> list[HarnessToPublish]:
    """Return the harnesses that `test.also` added to the held-out test."""
    harnesses = []
    for stored_candidate in report["candidates"]:
        candidate = Candidate.from_json(stored_candidate)
        if candidate.id == 0:
            files = experiment.harness(candidate.name).files
            test_folder = run.private / "test" / TestedHarness(candidate, files).folder_name
            if not test_folder.is_dir():
                raise UserError(f"{candidate.name} has changed since it was tested: run `metaharness test` again.")
            harnesses.append(HarnessToPublish(candidate.name, candidate, files, {"test": test_folder}))
    return harnesses


def _check_no_data_in_code(harnesses: Sequence[HarnessToPublish], experiment: Experiment) -> None:
    """Raise `UserError` if a file of any harness holds the input of an example. Our own examples' data is exempt."""
    data_path = experiment.settings.data.path
    if data_path and data_path.is_relative_to(ROOT / "examples"):
        return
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help="by default, the latest")
    parser.add_argument("--seed-from", metavar="SEARCH", help="a published search whose test of the best seed to share")
    arguments = parser.parse_args()
    try:
        for name in arguments.runs or [None]:
            print(publish(folder.find_run(name), RESULTS, arguments.seed_from))
    except UserError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
