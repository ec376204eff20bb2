"""Runs the harnesses in `results/` again, from an empty reply cache, and checks the published figures."""

import argparse
import asyncio
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from published import RESULTS, SPLITS, Entry, Published, pages, searches

from metaharness.config.bench import check_confinement, open_bench
from metaharness.config.compose import Config, resume
from metaharness.config.environment import read_dotenv
from metaharness.config.setup import Setup
from metaharness.errors import Outage, UserError
from metaharness.evaluation.evaluate import evaluating
from metaharness.evaluation.session import Bench
from metaharness.loop import votes
from metaharness.report.history import percent
from metaharness.report.progress import Progress
from metaharness.reporter import Reporter
from metaharness.runs.records import Outcome, Result
from metaharness.storage import cache_folder

ONE_IN = 40  # Examples may differ. Decoding is greedy, but another processor may break a near tie the other way.


def allowed(examples: int) -> int:
    return round(examples / ONE_IN)


@contextmanager
def empty_cache() -> Iterator[Path]:
    """With no reply and no vector of a harness's. Downloads, corpora and converted models are the usual cache's."""
    usual = cache_folder()
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, METAHARNESS_CACHE=scratch):
        for name in ("downloads", "corpora", "models"):
            (usual / name).mkdir(parents=True, exist_ok=True)
            Path(scratch, name).symlink_to(usual / name)
        yield Path(scratch)


async def replay(
    search: Published, asked: argparse.Namespace, scratch: Path, reporter: Reporter
) -> AsyncIterator[tuple[bool, str]]:
    """Whether each score holds, and what was found."""
    chosen = [each for each in search.entries.values() if re.search(asked.only, _names(search, each))]
    if not chosen:
        return
    setup = Setup(resume(Config(search.facts["overrides"], search.facts["config"]), asked.settings))
    if changed := [name for name, value in search.facts["binding"].items() if setup.binding[name] != value]:
        raise UserError(f"{search.folder.name} was run with another {changed[0]}, so its scores cannot be compared.")
    check_confinement(setup, ["file"], reporter)
    async with open_bench(setup, scratch, "reproduce", reporter) as bench:
        for entry in chosen:
            for split in filter(entry.outcomes, SPLITS):
                yield await _rescore(entry, split, asked.examples, bench, scratch / entry.label / split, reporter)
        if (vote := search.facts["vote"]) and search.baseline in chosen and not asked.examples:
            tested = scratch / search.baseline.label / "test"
            voted = await votes.vote(search.baseline.source, tested, vote["samples"], bench, reporter)
            score = fmean(fmean(each.values()) for each in voted.values())
            holds = round(abs(vote["score"] - score) * bench.size("test"), 6) <= allowed(bench.size("test"))
            yield holds, f"the vote: {percent(score)}, published {percent(vote['score'])}"


def _names(search: Published, entry: Entry) -> str:
    return f"{search.folder.name}/{entry.label}" + "/winner" * (entry is search.winner)


async def _rescore(
    entry: Entry, split: str, most: int | None, bench: Bench, folder: Path, reporter: Reporter
) -> tuple[bool, str]:
    recorded = {(each.dataset, each.example): each for each in entry.outcomes(split)}
    if recorded.keys() != {(each.name, item.id) for each in bench.datasets for item in each.items(split)}:
        return False, f"{entry.label}, {split}: the published examples are not those of the split"
    keys = [key for _, each in groupby(sorted(recorded), itemgetter(0)) for key in islice(each, most)]
    reporter.start(f"{entry.label}, {split}", len(keys))
    async with evaluating(bench, entry.source, split, folder, reporter.advance) as evaluation:
        outcomes = await evaluation.score(keys)
    published = [recorded[key] for key in keys]
    differ = sum(_measured(old) != _measured(new) for old, new in zip(published, outcomes, strict=True))
    old, new = (percent(Result.of(each, 0, 0).score) for each in (published, outcomes))
    found = f"{entry.label}, {split}: {new}, published {old}; {differ} of {len(keys)} examples differ"
    return differ <= allowed(len(keys)), found


def _measured(outcome: Outcome) -> tuple[float, int, int]:
    return outcome.score, outcome.calls, outcome.context_tokens


async def reproduce(asked: argparse.Namespace, reporter: Reporter) -> tuple[int, int]:
    """How many scores were replayed, and how many checks failed."""
    altered = [page for page, text in pages(asked.results).items() if page.read_text("utf-8") != text]
    for page in altered:
        print(f"FAILED {page} does not follow from the recorded scores", flush=True)
    replayed, failed = 0, len(altered)
    with empty_cache() as scratch:
        for search in searches(asked.results):
            async for holds, found in replay(search, asked, scratch / search.folder.name, reporter):
                print(f"{'ok    ' if holds else 'FAILED'} {search.folder.name}/{found}", flush=True)
                replayed, failed = replayed + 1, failed + (not holds)
    if not replayed:
        raise UserError(f"Nothing in {asked.results} matches {asked.only.pattern!r}: name a harness there.")
    return replayed, failed


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ValueError(text) from error


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=pattern, default="", help="a pattern for SEARCH/HARNESS, or `winner`")
    parser.add_argument("--examples", type=positive, help="the first so many of each data set and split")
    parser.add_argument("--results", type=Path, default=RESULTS, help="the folder to check")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="such as sandbox=docker")
    asked = parser.parse_args(argv)
    try:
        read_dotenv()
        with Progress() as progress:
            replayed, failed = asyncio.run(reproduce(asked, progress))
    except (UserError, Outage, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"{replayed} scores replayed, in each of which one example in {ONE_IN} may differ. {failed} check(s) failed.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
