"""Writes the pages of `results/`: one for each search, and the tables of the front page."""

import re
import shlex
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from published import PARTIAL, VOTE, WITHOUT_MODEL, PublishedHarness, PublishedSearch, searches
from scipy.stats import binomtest

from metaharness.heldout.statistics import Gain, Scores
from metaharness.report.result_table import ResultTable
from metaharness.report.words import percent, signed_points
from metaharness.runs.records import Result

# A generated part of the front page. With `<!-- figures math -->`, it covers the searches whose names begin so.
_FIGURES = re.compile(r"(?P<opening><!-- figures ?(?P<prefix>\S*) -->\n).*?(?=<!-- end -->)", re.DOTALL)

Row = dict[str, Any]  # The cells of one row of a table, by column.


def pages(results: Path) -> dict[Path, str]:
    """Return the text that the recorded scores give for each page, by the page's path."""
    all_searches = searches(results)

    def with_tables(part: re.Match[str]) -> str:
        covered = [search for search in all_searches if search.name.startswith(part["prefix"])]
        tables = [_table(rows) for rows in _front_page_tables(covered) if rows]
        return part["opening"] + "".join(f"\n{table}\n" for table in tables) + "\n"

    front_page = results / "README.md"
    texts = {front_page: _FIGURES.sub(with_tables, front_page.read_text("utf-8"))}
    for search in all_searches:
        texts[search.folder / "README.md"] = _page_of(search)
    return texts


def write_pages(results: Path) -> None:
    for page, text in pages(results).items():
        page.write_text(text, "utf-8")


def _front_page_tables(covered: Sequence[PublishedSearch]) -> list[list[Row]]:
    """A run that had no iterations compares its harnesses, so all of them are listed in place of its winner."""
    searched = [search for search in covered if search.proposed]
    winners = [
        {"search": search.name, "winner": search.winner.label, **_test_cells(search, search.winner)}
        for search in searched
    ]
    comparisons = [
        {
            "winner of": first.name,
            "over that of": second.name,
            "points": gain_cell(first.winner.gain_over(second.winner.test_scores)),
        }
        for first, second in combinations(searched, 2)
        if first.record["binding"]["data"] == second.record["binding"]["data"]
    ]
    with_checks = [search for search in searched if search.has_checks_of_the_gain]
    checks = [_checks_row(search) for search in with_checks]
    efforts = [_effort_row(search) for search in with_checks]
    return [winners, comparisons, checks, efforts, *(_test_rows(search) for search in covered if not search.proposed)]


def _checks_row(search: PublishedSearch) -> Row:
    """Return the figures that say where a winner's gain comes from."""
    winner = search.winner
    row = {"winner of": search.name}
    vote = search.baseline.scores(VOTE)
    if vote:
        row["over the seed's vote"] = gain_cell(winner.gain_over(vote))
    without_model = winner.scores(WITHOUT_MODEL)
    if without_model:
        row["without the model"] = percent(_mean(without_model))
    row["gain from format"] = signed_points(winner.gain_from_format(search.baseline))
    row["search → select → test"] = _scores_on_each_split(winner)
    row["the same for the best seed"] = _scores_on_each_split(search.baseline)
    return row


def _effort_row(search: PublishedSearch) -> Row:
    outcomes = search.search_outcomes
    return {
        "search": search.name,
        "proposer's turns": search.record["iterations"],
        "candidates": len(search.proposed),
        "evaluated in full": sum(harness.status == "complete" for harness in search.proposed),
        "examples evaluated": sum(outcome.trial == 1 for outcome in outcomes),
        "their model calls": sum(outcome.calls for outcome in outcomes),
        "their tokens": round(sum(outcome.cost("tokens") for outcome in outcomes)),
        "probe calls": search.record["probe_calls"],
    }


def _page_of(search: PublishedSearch) -> str:
    searched = [harness for harness in search.harnesses.values() if harness.was_searched]
    authors = "The candidates are model-written. " if search.proposed else ""
    paragraphs = [
        f"# {search.name}",
        f"{authors}[Results](../README.md) has the method and the limits.",
        f"```sh\n{_commands(search)}\n```",
        f"## The held-out test, on {search.winner.result('test').examples} examples",
        "Brackets hold 95% intervals: Wilson's for a score, and the verdict's paired one for a gain in points.",
        _table(_test_rows(search)),
        *_remarks(search),
        f"## The search, on {search.baseline.result('search').examples} examples",
        "![Best so far, and the frontier](plots.svg)",
        _table([_search_row(harness) for harness in searched]),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _commands(search: PublishedSearch) -> str:
    """Return the shell commands that make such a search and test it."""
    run = f"run=runs/{search.name}"
    settings = shlex.join([run, *search.record["overrides"]])
    lines = []
    variables = search.record["config"].get("app", {}).get("env")
    if variables:
        lines.append(f"# First install the application's requirements, and export {', '.join(variables)}.")
    if search.record["proposer"] == "ask":
        lines += [
            f"# Take these three steps {search.record['iterations']} times.",
            f"metaharness ask {settings}",
            "# A fresh agent follows SKILL.md in the folder that ask printed.",
            f"metaharness tell {run}",
            "",
        ]
    else:
        lines.append(f"metaharness search {settings}")
    test_settings = list(search.record.get("test_settings", []))
    only_tested = [harness.label for harness in search.harnesses.values() if not harness.was_searched]
    if only_tested:
        test_settings.append(f"test.also=[{','.join(only_tested)}]")
    lines.append("metaharness test " + shlex.join([run, *test_settings]))
    return "\n".join(lines)


def _tested(search: PublishedSearch) -> list[PublishedHarness]:
    """Return the harnesses that were tested. The winner comes first, and the others follow by their score."""
    tested = [harness for harness in search.harnesses.values() if harness.result("test")]
    return sorted(tested, key=lambda harness: (harness is not search.winner, -harness.result("test").score))


def _test_rows(search: PublishedSearch) -> list[Row]:
    rows = []
    for harness in _tested(search):
        role = harness.role
        if harness is search.baseline:
            role = "best seed"
        if harness is search.winner and search.proposed:
            role = "winner"
        dataset_cells = _dataset_cells(harness.result("test"))
        rows.append({"harness": harness.label, "role": role, **_test_cells(search, harness), **dataset_cells})
    return rows


def _test_cells(search: PublishedSearch, harness: PublishedHarness) -> Row:
    """Return a harness's test score, its gains over the best seed and the control, and its cost."""
    result = harness.result("test")
    correct = round(result.score * result.examples)
    low, high = binomtest(correct, result.examples).proportion_ci(method="wilson")
    cells: Row = {"test": f"{percent(result.score)} ({100 * low:.1f} to {100 * high:.1f})"}
    reference_name = "the best seed" if search.reference is search.baseline else search.reference.label
    for name, other in [(reference_name, search.reference), ("the control", search.control)]:
        if other:
            cells[f"over {name}"] = "" if harness is other else gain_cell(harness.gain_over(other.test_scores))
    cells |= _cost_cells(result)
    if search.has_checks_of_the_gain:
        cells |= {"reply tokens": round(result.completion_tokens, 1), "seconds": round(result.seconds, 1)}
    return cells


def _remarks(search: PublishedSearch) -> list[str]:
    """Return the sentences that follow the table of the held-out test."""
    remarks = []
    result = search.winner.result("test")
    if result.calls < result.examples:
        remarks.append(f"The winner made {result.calls} model calls for {result.examples} answers: code gave the rest.")
    for harness in _tested(search):
        if harness.role == "proposed" and harness.result("search").control:
            gain = gain_cell(search.winner.gain_over(harness.test_scores))
            remarks.append(f"Over `{harness.label}`, which made no model call in the search, it gains {gain}.")
    vote = search.record["vote"]
    if vote:
        remarks.append(f"A vote among {vote['samples']} samples of the best seed scores {percent(vote['score'])}.")
    shared_with = search.record.get("seed_tested_in")
    if shared_with:
        shared = "test and vote are those" if vote else "test is that"
        remarks.append(f"The best seed's {shared} of [{shared_with}](../{shared_with}/README.md).")
    return remarks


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
    partial_result = harness.result(PARTIAL)
    if partial_result:
        notes.append(f"{round(partial_result.score * partial_result.examples)} of {partial_result.examples} right")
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


def _scores_on_each_split(harness: PublishedHarness) -> str:
    results = [harness.result(split) for split in ("search", "select", "test")]
    return " → ".join(percent(result.score) if result else "none" for result in results)


def _mean(scores: Scores) -> float:
    return fmean(fmean(by_example.values()) for by_example in scores.values())


def gain_cell(gain: Gain) -> str:
    return f"{signed_points(gain.mean)} ({signed_points(gain.low)} to {signed_points(gain.high)})"


def _table(rows: Sequence[Row]) -> str:
    return ResultTable(rows).markdown().strip()
