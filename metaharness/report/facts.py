"""Gathers what a report shows of a run. It takes no lock, so the search may be going on."""

from collections import defaultdict
from contextlib import closing
from typing import Any

from metaharness.models.ledger import Cost, Ledger
from metaharness.report import plots, verdict
from metaharness.report.history import remarks
from metaharness.report.result_table import ResultTable
from metaharness.report.transcripts import steps_of_turn
from metaharness.report.words import percent, spending
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, example_scores, ranked
from metaharness.runs.trace import is_continuation, read_trace


def for_page(run: History) -> dict[str, Any]:
    """Return the JSON that page.js shows. Traces are not in it, since the page loads them only on demand."""
    candidates = []
    for row in candidates_table(run).rows:
        candidate = run.candidates[row["id"]]
        details: dict[str, Any] = {"reason": candidate.reason, "source": run.files[candidate.id].source}
        details["metrics"] = candidate.result.metrics if candidate.result else {}
        candidates.append({**row, **details, "scores": _scores_by_example(run, candidate)})
    iterations = [
        {
            "number": number,
            "proposer": iteration.turn.proposer,
            "problem": iteration.turn.problem,
            "candidates": iteration.candidate_ids,
            "steps": list(steps_of_turn(run.iteration_folder(number))),
        }
        for number, iteration in run.iterations.items()
    ]
    return {
        "name": run.path.resolve().name,
        "verdict": _verdict_so_far(run),
        "spend": _describe_spending(run),
        "figure": plots.search_figure(run),
        "candidates": candidates,
        "iterations": iterations,
    }


def candidates_table(run: History) -> ResultTable:
    report = run.test_report()
    test_scores = {tested["id"]: tested["score"] for tested in report["candidates"]} if report else {}
    frontier_ids = {member.id for member in run.frontier}
    rows = [
        {
            "id": candidate.id,
            "name": candidate.name,
            "iteration": candidate.iteration,
            "status": candidate.status,
            "score": candidate.result.score if candidate.result else None,
            "context_tokens": candidate.result.context_tokens if candidate.result else None,
            "seconds": candidate.result.seconds if candidate.result else None,
            "usd": candidate.result.usd if candidate.result else None,
            "test_score": test_scores.get(candidate.id),
            "frontier": candidate.id in frontier_ids,
            "notes": remarks(candidate),
            "hypothesis": candidate.hypothesis,
        }
        for candidate in ranked(run.candidates.values())
    ]
    return ResultTable(rows, percent_columns=("score", "test_score"))


def traces(run: History, candidate: Candidate) -> dict[str, list[dict[str, Any]]]:
    """Return the events of each of a candidate's traces, by DATASET/NAME. The trace of its learning is among them."""
    files = sorted((run.experience.folder(candidate) / "traces").glob("*/*.jsonl"))
    first_files = [file for file in files if not is_continuation(file)]
    return {f"{file.parent.name}/{file.stem}": list(read_trace(file)) for file in first_files}


def _scores_by_example(run: History, candidate: Candidate) -> dict[str, float]:
    return {
        f"{dataset}/{example}": score
        for dataset, scores in example_scores(run.experience.outcomes(candidate)).items()
        for example, score in scores.items()
    }


def _verdict_so_far(run: History) -> list[str]:
    report = run.test_report()
    if report:
        lines = verdict.sentences(report)
        if run.searched_since_test:
            lines.append("The search has gone on since this test.")
        return lines
    lines = ["No verdict yet."]
    if run.frontier:
        best = run.frontier[0]
        lines.append(f"The best on the search set is {best.name}, at {percent(best.search_result.score)}.")
    lines.append("A search score flatters: `metaharness test` judges on examples that it never saw.")
    return lines


def _describe_spending(run: History) -> str:
    """The search's spending is split by role, such as "proposer". Each later phase, such as "test", is one sum."""
    costs: dict[str, Cost] = defaultdict(Cost)
    with closing(Ledger(run.private / "calls.sqlite")) as ledger:
        for payer, cost in ledger.spent().items():
            phase, role, *_ = payer.split("/")
            costs[role if phase == "search" else phase] += cost
    return spending(costs, run.priced)
