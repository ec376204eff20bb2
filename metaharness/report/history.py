"""Prints what the commands that read a run show: `top`, `frontier`, `show`, `diff` and `reads`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from metaharness.errors import last_line
from metaharness.plurals import counted
from metaharness.report.terminal import left, print_lines, print_table, right
from metaharness.report.words import one_line, percent, seconds, small_dollars
from metaharness.runs.reads import KINDS
from metaharness.runs.records import Candidate, Result

_FIXED_COLUMNS = ("id", "name", "score", "context", "extra", "learning", "notes")
_FIGURES_SHOWN = 6  # In a table. The JSON has them all.


def remarks(candidate: Candidate) -> str:
    """Return what a reader of a candidate's score should know too, or why it has none."""
    flags = [f"flagged: {flag}" for flag in candidate.flags]
    result = candidate.result
    if result is None:
        reason = last_line(candidate.reason)
        status = f"{candidate.status}: {reason}" if reason else candidate.status
        return ", ".join([one_line(status, 120), *flags])

    notes = []
    if candidate.is_seed and candidate.id != 0:
        notes.append("seed")
    if candidate.lead_held is not None:
        notes.append("its lead held" if candidate.lead_held else "its lead did not hold")
    if candidate.barred:
        notes.append(f"cannot win: {candidate.barred}")
    if result.metric_error:
        notes.append(f"the metric failed: {one_line(result.metric_error, 80)}")
    answers = result.examples * result.trials - result.failed
    if result.control:
        notes.append("control: calls no model")
    elif result.calls < answers:
        notes.append(f"only {result.calls} model call(s)")
    if result.failed:
        notes.append(f"{result.failed} failed")
    if result.timed_out:
        notes.append(f"{result.timed_out} ran out of time")
    if result.ungraded:
        notes.append(f"{result.ungraded} not graded")
    if result.truncated:
        notes.append(f"{counted(result.truncated, 'reply', 'replies')} cut off")
    if result.dropped:
        notes.append(f"the provider dropped {' and '.join(result.dropped)}")
    return ", ".join([*notes, *flags])


def summary(candidate: Candidate) -> str:
    """Return a candidate's score, its costs and the remarks on it, in one line."""
    parts = []
    result = candidate.result
    if result:
        metric = "" if result.metric == "mean" else f" {result.metric}"
        parts.append(f"{percent(result.score)}{metric} with {result.context_tokens:,.0f} context tokens")
    if remarks(candidate):
        parts.append(remarks(candidate))
    if result and result.seconds is not None:
        dollars = f" and {small_dollars(result.usd)}" if result.usd else ""
        parts.append(f"{seconds(result.seconds)} s{dollars} an example")
    if result and result.metrics:
        parts.append(", ".join(f"{_figure_name(name)} {_figure(value)}" for name, value in result.metrics.items()))
    return "; ".join(parts)


def print_candidates(
    shown: Sequence[Candidate], all_candidates: Sequence[Candidate], depths: Sequence[int] = ()
) -> None:
    """With `depths`, each name is indented by its own.

    The column `extra` is the context beyond zero-shot's, which is the paper's figure. `learning` is in tokens.
    """
    zero_shot = _zero_shot_result(all_candidates)
    datasets = dataset_columns([candidate.result for candidate in shown if candidate.result])
    further = further_columns(shown)
    metric = next((candidate.result.metric for candidate in shown if candidate.result), "mean")
    figure_headings = right(
        "score" if metric == "mean" else metric, *datasets, "context", "extra", "learning", *further
    )

    def figures(result: Result | None) -> list[str]:
        if result is None:
            return ["" for _ in figure_headings]
        extra = ""
        if zero_shot and not result.control:
            extra = f"{result.context_tokens - zero_shot.context_tokens:+,.0f}"
        scores = [percent(result.score), *(percent(result.scores[dataset]) for dataset in datasets)]
        further_cells = [cell_of(result) for cell_of in further.values()]
        return [*scores, f"{result.context_tokens:,.0f}", extra, f"{result.learning_tokens:,}", *further_cells]

    print_table(
        right("id") + left("name") + figure_headings + left("notes"),
        [
            [candidate.id, _name_in_tree(candidate, depth), *figures(candidate.result), remarks(candidate)]
            for candidate, depth in zip(shown, depths or [0] * len(shown), strict=True)
        ],
    )


def _name_in_tree(candidate: Candidate, depth: int) -> str:
    if depth == 0:
        return candidate.name
    other_parents = "".join(f" (also from {parent})" for parent in candidate.parents[1:])
    return f"{'· ' * (depth - 1)}└ {candidate.name}{other_parents}"


def further_columns(candidates: Sequence[Candidate]) -> dict[str, Callable[[Result], str]]:
    """Return how to fill each column of costs and named figures that these candidates call for, by its heading."""
    results = [candidate.result for candidate in candidates if candidate.result]
    columns: dict[str, Callable[[Result], str]] = {}
    if any(candidate.cost_axis == "tokens" for candidate in candidates):
        columns["tokens"] = lambda result: f"{result.cost('tokens'):,.0f}"
    if any(candidate.cost_axis == "calls" for candidate in candidates):
        columns["calls"] = lambda result: f"{result.cost('calls'):.1f}"
    if any(result.seconds is not None for result in results):
        columns["seconds"] = lambda result: seconds(result.seconds)
    if any(result.usd for result in results):
        columns["usd"] = lambda result: small_dollars(result.usd)
    for name in list(dict.fromkeys(name for result in results for name in result.metrics))[:_FIGURES_SHOWN]:
        heading = f"{name} (grader)" if name in (*columns, *_FIXED_COLUMNS) else _figure_name(name)
        columns[heading] = partial(_named_figure, name)
    return columns


def _figure_name(name: str) -> str:
    return "mean score" if name == "mean" else name


def _named_figure(name: str, result: Result) -> str:
    return _figure(result.metrics[name]) if name in result.metrics else ""


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"


def dataset_columns(results: Sequence[Result]) -> list[str]:
    """Return the data sets that each get a column of scores. A single one needs none, since its score is the total."""
    if results and len(results[0].scores) > 1:
        return list(results[0].scores)
    return []


def print_candidate(candidate: Candidate, code: str, folder: Path) -> None:
    print_lines(f"{candidate.label}: {summary(candidate)}")
    print_lines(f"From {candidate.origin}, iteration {candidate.iteration}. In {folder}")
    if candidate.parents:
        print_lines(f"Parents: {', '.join(map(str, candidate.parents))}")
    if candidate.reason:
        print_lines(candidate.reason)
    print_lines("", code)


def print_diff(change: dict[str, Any]) -> None:
    print_lines(change["code"] or "The code is the same.")
    print_lines("", f"Of {counted(change['compared'], 'example')} that both were scored on:")
    for kind in ("fixed", "broken"):
        examples = change[kind]
        print_lines(f"  {len(examples)} {kind}  {' '.join(examples)}".rstrip())


def print_reads(rows: Sequence[dict[str, Any]]) -> None:
    totals = [sum(row[kind] for kind in KINDS) for row in rows]
    print_table(
        right("iteration") + left("proposer") + right(*KINDS, "all"),
        [[*row.values(), total] for row, total in zip(rows, totals, strict=True)],
    )
    if not any(totals):
        print_lines("No file is known to have been read. Only claude-code, codex and agent report what they read.")
        return
    shares = [f"{sum(row[kind] for row in rows) / sum(totals):.0%} {kind}" for kind in KINDS]
    typical = median(total for total in totals if total)
    print_lines("", f"A median of {typical:g} files an iteration: {', '.join(shares)}.")


def _zero_shot_result(candidates: Sequence[Candidate]) -> Result | None:
    for candidate in candidates:
        if candidate.name == "zero_shot" and candidate.origin == "shipped":
            return candidate.result
    return None
