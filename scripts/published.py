"""Reads the searches in `results/`. Every figure is derived from the scores of single examples."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from metaharness.heldout.statistics import Gain, Scores, gain_between
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.journal import read_lines
from metaharness.runs.records import Outcome, Result, example_scores

FORMAT = 3  # The version of a search's folder. Each has only added to the one before.
ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "results"
SPLITS = ("search", "select", "test")

# A harness's further files of scores, beside the one for each split.
PARTIAL = "partial"  # Outcomes on the search examples that it met before it was stopped.
VOTE = "vote"  # The best seed's: the score of its majority vote on each test example.
WITHOUT_MODEL = "without-model"  # The winner's: its score on each test example when every reply is empty.


@dataclass(frozen=True)
class PublishedHarness:
    """A candidate of a published search, or a harness that was only tested along with the candidates."""

    folder: Path
    role: str  # "proposed", "seed", "control" or "reference".
    iteration: int | None  # None if it was no part of the search.
    status: str
    flags: Sequence[str]
    format_misses: Sequence[str] = ()  # The test examples that it missed only by the form of its answer.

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

    def scores(self, name: str) -> Scores:
        """Return the scores in the file `VOTE` or `WITHOUT_MODEL`. They are empty if it has no such file."""
        scores: dict[str, dict[str, float]] = {}
        for line in read_lines(self.folder / f"{name}.jsonl"):
            scores.setdefault(line["dataset"], {})[line["example"]] = line["score"]
        return scores

    @property
    def test_scores(self) -> Scores:
        return example_scores(self.outcomes("test"))

    def gain_over(self, other: Scores) -> Gain:
        """Return this harness's gain over other scores on the test split."""
        return gain_between([self.test_scores], [other])

    def gain_from_format(self, other: "PublishedHarness") -> float:
        """Return the part of its gain over another that is on examples which one of them missed only by format."""
        format_misses = {*self.format_misses, *other.format_misses}
        own_scores = self.test_scores
        other_scores_elsewhere = {
            dataset: {
                example: own_scores[dataset][example] if f"{dataset}/{example}" in format_misses else score
                for example, score in scores.items()
            }
            for dataset, scores in other.test_scores.items()
        }
        gain = self.gain_over(other.test_scores).mean - self.gain_over(other_scores_elsewhere).mean
        return round(gain, 12)  # Otherwise the error of floats could print one value in two ways.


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
    def has_checks_of_the_gain(self) -> bool:
        """Whether it holds the misses by format, and the scores without the model. Format 3 added them."""
        return self.record["format"] >= 3

    @property
    def winner(self) -> PublishedHarness:
        return self.harnesses[self.record["winner"]]

    @property
    def baseline(self) -> PublishedHarness:
        return self.harnesses[self.record["baseline"]]

    @property
    def reference(self) -> PublishedHarness:
        """The harness that gains are measured from: the best seed, unless `test.against` named another."""
        return self.harnesses[self.record.get("reference", self.record["baseline"])]

    @property
    def control(self) -> PublishedHarness | None:
        return next((harness for harness in self.harnesses.values() if harness.role == "control"), None)

    @property
    def proposed(self) -> list[PublishedHarness]:
        return [harness for harness in self.harnesses.values() if harness.role == "proposed"]

    @property
    def search_outcomes(self) -> list[Outcome]:
        """The outcomes of all proposed candidates on the search set, which is what the search has cost."""
        return [
            outcome for harness in self.proposed for name in ("search", PARTIAL) for outcome in harness.outcomes(name)
        ]


def searches(results: Path) -> list[PublishedSearch]:
    return [PublishedSearch(file.parent) for file in sorted(results.glob("*/search.json"))]
