"""Runs the harnesses in `results/` again, from an empty reply cache, and checks the published figures.

By default it replays the first 100 examples of each winner's test.
"""

import argparse
import asyncio
import os
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from published import RESULTS, SPLITS, PublishedHarness, PublishedSearch, searches
from result_pages import pages
from scipy.stats import binom

from metaharness.config.environment import read_dotenv
from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.config.loading import stored_config
from metaharness.config.overrides import Overrides
from metaharness.errors import Outage, UserError
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import open_evaluation
from metaharness.heldout import votes
from metaharness.heldout.comparing import Comparer
from metaharness.report.progress import Progress
from metaharness.report.words import percent
from metaharness.reporter import Reporter
from metaharness.runs.records import ExampleKey, Outcome, Result
from metaharness.storage import cache_folder

DEFAULT_EXAMPLES = 100  # Of each winner's test, where no harness is named.

# One example in this many may differ. Decoding is greedy, but another processor may break a near tie the other way.
_ONE_IN = 40
# In 8 bits a reply also depends on the rest of its batch. results/README.md says how this share was measured.
_SHARE_CHANGED_IN_8_BITS = 0.15
_CHANCE_OF_TOO_MANY_CHANGES = 0.001  # These two are the chances that a sound replay fails.
_CHANCE_OF_ONE_SIDED_CHANGES = 0.005


@dataclass(frozen=True)
class Sample:
    """What is to be replayed."""

    harnesses: re.Pattern[str]  # It is matched against SEARCH/HARNESS.
    splits: Sequence[str]
    examples: int | None  # The most of each data set and split.


@dataclass(frozen=True)
class Check:
    """How one published score compares with its replay."""

    passed: bool
    description: str


@dataclass(frozen=True)
class Totals:
    replayed: int  # Scores.
    failed: int  # Checks, of both scores and pages.


@dataclass(frozen=True)
class Replay:
    """Scores the harnesses of one search again, and writes their scores and traces under `folder`."""

    evaluator: Evaluator
    folder: Path
    reporter: Reporter
    in_8_bits: bool

    async def check_split(self, harness: PublishedHarness, split: str, max_examples: int | None) -> Check:
        """Compare a harness's outcomes on a split with the published ones. `max_examples` is for each data set."""
        title = f"{harness.label}, {split}"
        published_by_key = {outcome.key: outcome for outcome in harness.outcomes(split)}
        if published_by_key.keys() != set(self.evaluator.examples(split)):
            return Check(False, f"{title}: the published examples are not those of the split")

        keys = _first_of_each_dataset(published_by_key, max_examples)
        folder = self.folder / harness.label / split
        self.reporter.start(title, len(keys))
        async with open_evaluation(self.evaluator, harness.files, split, folder, self.reporter.advance) as evaluation:
            replayed = await evaluation.score(keys)

        published = [published_by_key[key] for key in keys]
        differing = sum(not self._agree(old, new) for old, new in zip(published, replayed, strict=True))
        scores = f"{percent(Result.of(replayed).score)}, published {percent(Result.of(published).score)}"
        allowed = allowed_differences(len(keys), in_8_bits=self.in_8_bits)
        description = f"{title}: {scores}; {differing} of {len(keys)} examples differ, and {allowed} may"
        if fell_beyond_chance([new.score - old.score for old, new in zip(published, replayed, strict=True)]):
            return Check(False, f"{description}, but too many of those fell")
        return Check(differing <= allowed, description)

    async def check_vote(self, search: PublishedSearch) -> Check:
        """Compare the vote among the baseline's samples with the published one, once its test has been replayed."""
        vote = search.record["vote"]
        test_folder = self.folder / search.baseline.label / "test"
        majority = await votes.majority_answers(
            search.baseline.files, test_folder, vote["samples"], self.evaluator, self.reporter, work=0
        )
        score = Comparer(self.evaluator).score(majority)
        trials = self.evaluator.count_trials("test")
        differing = round(abs(vote["score"] - score) * trials, 6)
        description = f"the vote: {percent(score)}, published {percent(vote['score'])}"
        return Check(differing <= allowed_differences(trials, in_8_bits=self.in_8_bits), description)

    def _agree(self, old: Outcome, new: Outcome) -> bool:
        if self.in_8_bits:  # A reply in other words changes the calls that follow it, so only the score is compared.
            return old.score == new.score
        return old.score == new.score and old.calls == new.calls and old.context_tokens == new.context_tokens


def allowed_differences(examples: int, *, in_8_bits: bool) -> int:
    if in_8_bits:
        return int(binom.ppf(1 - _CHANCE_OF_TOO_MANY_CHANGES, examples, _SHARE_CHANGED_IN_8_BITS))
    return round(examples / _ONE_IN)


def fell_beyond_chance(changes: Sequence[float]) -> bool:
    """Noise raises a score as often as it lowers one. This is a sign test of whether too many changes are falls."""
    falls = sum(change < 0 for change in changes)
    rises = sum(change > 0 for change in changes)
    return binom.cdf(rises, falls + rises, 0.5) < _CHANCE_OF_ONE_SIDED_CHANGES


@contextmanager
def empty_cache() -> Iterator[Path]:
    """Switch to a temporary cache with no reply and no vector in it, and yield its folder.

    Downloads, corpora and converted models still come from the usual cache.
    """
    usual_cache = cache_folder()
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, METAHARNESS_CACHE=scratch):
        for name in ("downloads", "corpora", "models"):
            (usual_cache / name).mkdir(parents=True, exist_ok=True)
            Path(scratch, name).symlink_to(usual_cache / name)
        yield Path(scratch)


async def check_search(
    search: PublishedSearch, sample: Sample, settings: Sequence[str], scratch: Path, reporter: Reporter
) -> AsyncIterator[Check]:
    """Replay the harnesses of a search that are in the sample, and yield a check for each of their scores."""
    chosen = [harness for harness in search.harnesses.values() if sample.harnesses.search(_full_name(search, harness))]
    if not chosen:
        return
    experiment = Experiment.build(stored_config(search.record, Overrides.parse(settings)))
    binding = experiment.binding()
    for name, published_value in search.record["binding"].items():
        if binding[name] != published_value:
            raise UserError(f"{search.name} was run with another {name}, so its scores cannot be compared.")
    experiment.check_may_run(["file"], reporter)

    async with open_evaluator(experiment, scratch, "reproduce", reporter) as evaluator:
        replay = Replay(evaluator, scratch, reporter, in_8_bits=binding["model"].get("precision") == "int8")
        for harness in chosen:
            for split in sample.splits:
                if harness.outcomes(split):
                    yield await replay.check_split(harness, split, sample.examples)
        baseline_is_replayed_whole = search.baseline in chosen and sample.examples is None
        if search.record["vote"] and baseline_is_replayed_whole:
            yield await replay.check_vote(search)


def _full_name(search: PublishedSearch, harness: PublishedHarness) -> str:
    """Return the name that `--only` is matched against."""
    name = f"{search.name}/{harness.label}"
    return f"{name}/winner" if harness is search.winner else name


def _first_of_each_dataset(keys: Iterable[ExampleKey], count: int | None) -> list[ExampleKey]:
    """Return the first `count` examples of each data set, in sorted order, or all of them if `count` is None."""
    by_dataset: dict[str, list[ExampleKey]] = defaultdict(list)
    for dataset, example in sorted(keys):
        by_dataset[dataset].append((dataset, example))
    return [key for dataset_keys in by_dataset.values() for key in dataset_keys[:count]]


async def reproduce(results: Path, sample: Sample, settings: Sequence[str], reporter: Reporter) -> Totals:
    """Check the pages against the recorded scores, and those against a replay. Print each finding as it comes."""
    replayed = 0
    failed = 0
    for page, text in pages(results).items():
        if page.read_text("utf-8") != text:
            print(f"FAILED {page} does not follow from the recorded scores", flush=True)
            failed += 1

    with empty_cache() as scratch:
        for search in searches(results):
            async for check in check_search(search, sample, settings, scratch / search.name, reporter):
                status = "ok" if check.passed else "FAILED"
                print(f"{status:6} {search.name}/{check.description}", flush=True)
                replayed += 1
                if not check.passed:
                    failed += 1
    if replayed == 0:
        raise UserError(f"Nothing in {results} matches {sample.harnesses.pattern!r}: name a harness there.")
    return Totals(replayed, failed)


def positive(text: str) -> int:
    """Parse a whole number above 0. This function's name appears in argparse's message about a bad value."""
    number = int(text)
    if number < 1:
        raise ValueError(text)
    return number


def pattern(text: str) -> re.Pattern[str]:
    """Parse a regular expression. This function's name appears in argparse's message about a bad value."""
    try:
        return re.compile(text)
    except re.error as error:
        raise ValueError(text) from error


def main(argv: Sequence[str] | None = None) -> int:
    """Return the exit status: 0 if every check passed, 1 if any failed, and 2 if they could not be made."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=pattern, help="a pattern for SEARCH/HARNESS, or `winner`; `.` is all")
    parser.add_argument("--examples", type=positive, help="the first so many of each data set and split")
    parser.add_argument("--results", type=Path, default=RESULTS, help="the folder to check")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="such as sandbox=docker")
    arguments = parser.parse_args(argv)
    if arguments.only:
        sample = Sample(arguments.only, SPLITS, arguments.examples)
    else:
        sample = Sample(pattern("/winner$"), ["test"], arguments.examples or DEFAULT_EXAMPLES)
    try:
        read_dotenv()
        with Progress() as progress:
            totals = asyncio.run(reproduce(arguments.results, sample, arguments.settings, progress))
    except (UserError, Outage, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"{totals.replayed} scores replayed. {totals.failed} check(s) failed.")
    return 1 if totals.failed else 0


if __name__ == "__main__":
    sys.exit(main())
