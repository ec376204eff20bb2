"""Prints the outcome of a search, an evaluation, a held-out test and the building of a corpus."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from metaharness.evaluation import verifiers
from metaharness.heldout.result import HeldOutResult, TestedHarness
from metaharness.plurals import counted
from metaharness.report import history, verdict
from metaharness.report.terminal import left, print_lines, print_table, right
from metaharness.report.words import percent, signed_points, spending
from metaharness.runs.experience import commonest_error
from metaharness.runs.records import Candidate, frontier, ranked
from metaharness.search.outcome import SearchOutcome


def print_search(outcome: SearchOutcome, *, under_make: bool) -> None:
    """Print how a search went, its frontier, and the command that tests it."""
    _print_search_totals(outcome)
    best_first = frontier(outcome.candidates)
    if not best_first:
        print_lines(
            "No candidate that calls the model has been scored and works: see `metaharness top` and `failures ID`."
        )
        return
    print_lines("", "The frontier, on the search set:")
    history.print_candidates(best_first, outcome.candidates)
    if best_first[0].barred:
        print_lines("No candidate so far meets the must-pass cases and the winner's limits.")
    _warn_if_a_control_is_as_good(best_first[0], outcome.candidates)
    if not any(candidate.is_seed and candidate.status in ("pending", "stopped") for candidate in outcome.candidates):
        run = shlex.quote(str(outcome.path))
        print_lines("", "Search scores flatter the winner. Next, the held-out test:")
        print_lines(f"  make test-heldout RUN={run}" if under_make else f"  metaharness test {run}")


def _print_search_totals(outcome: SearchOutcome) -> None:
    evaluated = sum(candidate.status in ("complete", "partial") for candidate in outcome.candidates)
    candidates = counted(len(outcome.candidates), "candidate")
    print_lines("", f"{evaluated} of {candidates} evaluated, in {counted(outcome.iterations, 'iteration')}.")
    stopped_early = sum(candidate.status == "partial" for candidate in outcome.candidates)
    if stopped_early:
        print_lines(f"Of those, {stopped_early} stopped early, with the status partial.")
    print_lines(spending(outcome.spent_by, outcome.priced, "the search"))
    if outcome.empty_iterations:
        numbers = ", ".join(str(number) for number in outcome.empty_iterations)
        print_lines(f"No valid candidate came of iteration {numbers}: see `metaharness top`.")
    print_lines(*verifiers.describe(outcome.broken_verifiers))
    if outcome.stalled_for:
        print_lines(
            f"The search has stalled: the frontier has not changed in {counted(outcome.stalled_for, 'iteration')}, "
            "which is budget.patience."
        )
    if outcome.out_of_examples:
        print_lines(
            f"The proposed candidates were scored on {counted(outcome.examples_evaluated, 'example')} in all, "
            "and budget.examples has no room for another iteration."
        )
    if outcome.cap:
        print_lines(
            f"The search is not complete: it stopped at {outcome.cap}. Run it again with a larger one to go on."
        )


def _warn_if_a_control_is_as_good(best: Candidate, candidates: Iterable[Candidate]) -> None:
    controls = [candidate for candidate in ranked(candidates) if candidate.control]
    if not controls:
        return
    control_score = controls[0].search_result.score
    if control_score >= best.search_result.score:
        print_lines(verdict.describe_control(controls[0].name, control_score, best.name, best.search_result.score))


def print_evaluation(candidate: Candidate, folder: Path) -> None:
    result = candidate.search_result
    size = f"{counted(result.examples, 'search example')}, {counted(result.calls, 'call')}"
    print_lines(f"{candidate.name}: {history.summary(candidate)}", f"{size}. The traces are in {folder}.")
    if result.must_pass_failed:
        print_lines(f"The must-pass cases that it fails: {', '.join(result.must_pass_failed)}.")
    if result.failed:
        print_lines(f"The commonest error: {commonest_error(folder)}")


def print_held_out_test(test: HeldOutResult) -> None:
    result = test.winner.result
    title = "Held-out test" if test.held_out else "Final test"
    title += f", on {counted(result.examples, 'example')}"
    if result.metric != "mean":
        title += f", in {result.metric}"
    if result.trials > 1:
        title += f", {result.trials} samples each"
    if test.ungraded:
        title += f" ({test.ungraded} more could not be graded)"
    print_lines("", f"{title}:")

    datasets = history.dataset_columns([result])
    splits = ["search", "select", "test"] if test.select_results else ["search", "test"]
    further = history.further_columns([harness.with_test_result for harness in test.harnesses])
    rows = []
    for harness in test.harnesses:
        *cells, notes = _row_of_test(harness, test, splits, datasets)
        rows.append([*cells, *(cell_of(harness.result) for cell_of in further.values()), notes])
    print_table(right("id") + left("name") + right(*splits, *datasets, "context", *further) + left("notes"), rows)
    if len(test.models) > 1 or test.missing_models or test.reference is not test.baseline:
        _print_scores_by_model(test)
    print_lines("", *verdict.sentences(test.to_json()))
    print_lines(spending(test.spent_by, test.priced, "selection and the test"))


def _row_of_test(harness: TestedHarness, test: HeldOutResult, splits: list[str], datasets: list[str]) -> list[object]:
    candidate = harness.candidate
    by_split = {"search": candidate.result, "select": test.select_results.get(candidate.id), "test": harness.result}
    results = [by_split[split] for split in splits]
    scores = [percent(result.score) if result else "" for result in results]
    scores += [percent(harness.result.scores[dataset]) for dataset in datasets]

    notes = []
    if harness is test.winner:
        notes.append("winner")
    if harness is test.baseline:
        notes.append("baseline")
    if not harness.was_searched:
        notes.append("not searched")
    remarks = history.remarks(harness.with_test_result)
    if remarks:
        notes.append(remarks)
    shown_id = candidate.id if harness.was_searched else ""
    return [shown_id, harness.name, *scores, f"{harness.result.context_tokens:,.0f}", ", ".join(notes)]


def _print_scores_by_model(test: HeldOutResult) -> None:
    has_mean = len(test.models) > 1
    score_headings = [*test.models, *test.missing_models]
    if has_mean:
        score_headings.append(f"mean of {len(test.models)}")

    rows = []
    for entry in test.rows_by_model:
        scores = ["missing" if score is None else percent(score) for score in entry["scores"].values()]
        if has_mean:
            scores.append(percent(entry["mean"]))
        low, high = entry["interval"]
        change = [signed_points(entry["change"]), f"{signed_points(low)} to {signed_points(high)}"]
        if entry["name"] == test.reference.name:
            change = ["", ""]
        rows.append([entry["name"], *scores, *change])

    print_lines("", f"pass@1 by model, and the change from {test.reference.name}:")
    print_table(left("harness") + right(*score_headings, "change", "95% interval"), rows)
    for name, cause in test.missing_models.items():
        print_lines(f"{name} is missing: {cause}")


def print_corpus(corpus: Mapping[str, Any]) -> None:
    rows = []
    for source, counts in corpus["read"].items():
        left_out = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if reason != "kept")
        rows.append([source, f"{sum(counts.values()):,}", f"{counts.get('kept', 0):,}", left_out])
    print_table(left("source") + right("read", "kept") + left("left out"), rows)
    summary = corpus["summary"]
    if corpus["masked"]:
        summary += " --json lists them."
    print_lines("", summary, f"It is in {corpus['folder']}.")
