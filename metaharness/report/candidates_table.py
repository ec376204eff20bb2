"""The table of a run's candidates, which `report` saves as Markdown, CSV or JSON."""

from metaharness.report.history import remarks
from metaharness.report.result_table import ResultTable
from metaharness.runs.history import History
from metaharness.runs.records import ranked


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
