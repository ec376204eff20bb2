"""Reads the searches in `results/`, and writes their pages. Every figure is derived from scores of single examples."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from metaharness.heldout.statistics import Gain, gain_between
from metaharness.report.result_table import ResultTable
from metaharness.report.words import percent, signed_points
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.journal import read_lines
from metaharness.runs.records import Outcome, Result, example_scores

FORMAT = 2  # The version of `search.json`.
RESULTS = Path(__file__).resolve().parents[1] / "results"
SPLITS = ("search", "select", "test")

# The part of the front page that is generated.
_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end -->)", re.DOTALL)

Row = dict[str, Any]  # The cells of one row of a table, by column.


@dataclass(frozen=True)
class PublishedHarness:
    """A candidate of a published search, or a harness that was only tested along with the candidates."""

    folder: Path
    role: str  # "proposed", "seed", "control" or "reference".
    iteration: int | None  # None if it was no part of the search.
    status: str
    flags: Sequence[str]

    @property
    def label(self) -> str:
        return self.folder.name

    @property
    def was_searched(self) -> bool:
        return self.iteration is not None

    @property
    def files(self) -> HarnessFiles:
        return HarnessFiles.read_from(self.folder)

    def outcomes(self, split: str) -> list[Outcome]:
        return [Outcome(**line) for line in read_lines(self.folder / f"{split}.jsonl")]

    def result(self, split: str) -> Result | None:
        """Return the harness's figures on a split, or None if it was not scored there."""
        outcomes = self.outcomes(split)
        return Result.of(outcomes) if outcomes else None

    def gain_over(self, other: "PublishedHarness") -> Gain:
        """Return this harness's gain over another on the test split."""
        own_scores = example_scores(self.outcomes("test"))
        other_scores = example_scores(other.outcomes("test"))
        return gain_between([own_scores], [other_scores])


@dataclass(frozen=True)
class PublishedSearch:
    """One folder of `results/`."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of `search.json`, which `publish.py` wrote."""
        return json.loads((self.folder / "search.json").read_bytes())

    @cached_property
    def harnesses(self) -> dict[str, PublishedHarness]:
        """Every harness, by its label."""
        return {
            label: PublishedHarness(self.folder / "candidates" / label, **fields)
            for label, fields in self.record["candidates"].items()
        }

    @property
    def winner(self) -> PublishedHarness:
        return self.harnesses[self.record["winner"]]

    @property
    def baseline(self) -> PublishedHarness:
        return self.harnesses[self.record["baseline"]]

    @property
    def control(self) -> PublishedHarness:
        return next(harness for harness in self.harnesses.values() if harness.role == "control")

    def page(self) -> str:
        """Return the Markdown of the search's own page."""
        tested = [harness for harness in self.harnesses.values() if harness.result("test")]
        # The winner comes first, and the others follow by their test score.
        tested.sort(key=lambda harness: (harness is not self.winner, -harness.result("test").score))
        searched = [harness for harness in self.harnesses.values() if harness.was_searched]
        paragraphs = [
            f"# {self.name}",
            "The candidates are model-written. [Results](../README.md) has the method and the limits.",
            f"```sh\n{self._commands()}\n```",
            f"## The held-out test, on {self.winner.result('test').examples} examples",
            "Brackets hold 95% intervals: Wilson's for a score, and the verdict's paired one for a gain in points.",
            _table([self._test_row(harness) for harness in tested]),
            *self._remarks(tested),
            f"## The search, on {self.baseline.result('search').examples} examples",
            "![Best so far, and the frontier](plots.svg)",
            _table([_search_row(harness) for harness in searched]),
        ]
        return "\n\n".join(paragraphs) + "\n"

    def front_page_row(self) -> Row:
        return {"search": self.name, "winner": self.winner.label, **self._test_cells(self.winner)}

    def _commands(self) -> str:
        """Return the shell commands that make such a search and test it."""
        run = f"run=runs/{self.name}"
        settings = shlex.join([run, *self.record["overrides"]])
        if self.record["proposer"] == "ask":
            iterations = self.record["iterations"]
            lines = [
                f"metaharness ask {settings}",
                f"# {iterations} times: a fresh agent follows SKILL.md in the folder that ask printed, and then",
                f"metaharness tell {run} && metaharness ask {run}",
            ]
        else:
            lines = [f"metaharness search {settings}"]
        only_tested = ",".join(harness.label for harness in self.harnesses.values() if not harness.was_searched)
        lines.append("metaharness test " + shlex.join([run, f"test.also=[{only_tested}]"]))
        return "\n".join(lines)

    def _test_row(self, harness: PublishedHarness) -> Row:
        if harness is self.winner:
            role = "winner"
        elif harness is self.baseline:
            role = "best seed"
        else:
            role = harness.role
        dataset_cells = _dataset_cells(harness.result("test"))
        return {"harness": harness.label, "role": role, **self._test_cells(harness), **dataset_cells}

    def _test_cells(self, harness: PublishedHarness) -> Row:
        """Return a harness's test score, its gains over the best seed and the control, and its cost."""
        result = harness.result("test")
        correct = round(result.score * result.examples)
        low, high = binomtest(correct, result.examples).proportion_ci(method="wilson")
        return {
            "test": f"{percent(result.score)} ({100 * low:.1f} to {100 * high:.1f})",
            "over the best seed": "" if harness is self.baseline else _points(harness.gain_over(self.baseline)),
            "over the control": "" if harness is self.control else _points(harness.gain_over(self.control)),
            **_cost_cells(result),
        }

    def _remarks(self, tested: Sequence[PublishedHarness]) -> list[str]:
        """Return the sentences that follow the table of the held-out test."""
        remarks = []
        result = self.winner.result("test")
        if result.calls < result.examples:
            remarks.append(
                f"The winner made {result.calls} model calls for {result.examples} answers: code gave the rest."
            )
        for harness in tested:
            if harness.role == "proposed" and harness.result("search").control:
                gain = _points(self.winner.gain_over(harness))
                remarks.append(f"Over `{harness.label}`, which made no model call in the search, it gains {gain}.")
        vote = self.record["vote"]
        if vote:
            remarks.append(f"A vote among {vote['samples']} samples of the best seed scores {percent(vote['score'])}.")
        return remarks


def searches(results: Path) -> list[PublishedSearch]:
    return [PublishedSearch(file.parent) for file in sorted(results.glob("*/search.json"))]


def pages(results: Path) -> dict[Path, str]:
    """Return the text that the recorded scores give for each page, by the page's path."""
    all_searches = searches(results)
    front_page = results / "README.md"
    texts = {front_page: _with_figures(front_page.read_text("utf-8"), all_searches)}
    for search in all_searches:
        texts[search.folder / "README.md"] = search.page()
    return texts


def write_pages(results: Path) -> None:
    for page, text in pages(results).items():
        page.write_text(text, "utf-8")


def _with_figures(front_page: str, all_searches: Sequence[PublishedSearch]) -> str:
    """Return the text of the front page with its tables made anew, and its prose as it is."""
    winners = [search.front_page_row() for search in all_searches]
    comparisons = [
        {"winner of": first.name, "over that of": second.name, "points": _points(first.winner.gain_over(second.winner))}
        for first, second in combinations(all_searches, 2)
        if first.record["binding"]["data"] == second.record["binding"]["data"]
    ]
    tables = "".join(f"\n{_table(rows)}\n" for rows in (winners, comparisons) if rows)
    # Given a function, `sub` leaves the backslashes in the tables alone.
    return _FIGURES.sub(lambda _: tables + "\n", front_page)


def _search_row(harness: PublishedHarness) -> Row:
    row: Row = {"harness": harness.label, "iteration": harness.iteration}
    search_result = harness.result("search")
    if search_result:
        row |= {"search": percent(search_result.score), **_dataset_cells(search_result), **_cost_cells(search_result)}
    select_result = harness.result("select")
    if select_result:
        row["select"] = percent(select_result.score)

    notes = []
    if harness.role != "proposed":
        notes.append(harness.role)
    if harness.status != "complete":
        notes.append(harness.status)
    notes += [f"flagged: {flag}" for flag in harness.flags]
    row["notes"] = ", ".join(notes)
    return row


def _cost_cells(result: Result) -> Row:
    return {"context": round(result.context_tokens, 1), "model calls": result.calls}


def _dataset_cells(result: Result) -> Row:
    """Return the score on each data set, if there are several."""
    if len(result.scores) == 1:
        return {}
    return {dataset: percent(score) for dataset, score in result.scores.items()}


def _points(gain: Gain) -> str:
    return f"{signed_points(gain.mean)} ({signed_points(gain.low)} to {signed_points(gain.high)})"


def _table(rows: Sequence[Row]) -> str:
    return ResultTable(rows).markdown().strip()
