"""Prepares the verdict of a run's latest held-out test for the page."""

from collections.abc import Mapping
from typing import Any

from metaharness.report import verdict
from metaharness.runs.history import History

_MARK = "\0"  # No name or sentence holds this character.


def describe(test: Mapping[str, Any], run: History) -> dict[str, Any]:
    """`test` is the JSON that the test has stored."""
    headline, _, *caveats = verdict.sentences(test)
    only_tested = [tested for tested in test["candidates"] if tested["id"] == 0]
    return {
        "verdict": test["verdict"],
        "headline": headline,
        "finding": _finding_in_pieces(test),
        "caveats": caveats,
        "is_outdated": is_outdated(test, run),
        "winner_is_dropped": test["winner_id"] is not None and standing_winner(test, run) is None,
        "only_tested": [{"name": tested["name"], "score": tested["score"]} for tested in only_tested],
        "by_model": test.get("transfer", {}).get("harnesses", []),
    }


def standing_winner(test: Mapping[str, Any], run: History) -> int | None:
    """Return the id of the test's winner, unless there was none or the user has dropped it since."""
    winner = run.candidates.get(test["winner_id"])
    return winner.id if winner and winner.result else None


def is_outdated(test: Mapping[str, Any], run: History) -> bool:
    """Return whether the run's candidates have changed since the test."""
    if test["verdict"] != "no winner":
        return run.searched_since_test
    # Such a test is not in the journal. But it names every working candidate, since each has failed a case.
    judged = {candidate_id for case in test["failed_cases"] for candidate_id in case["failed_by"]}
    return judged != {candidate.id for candidate in run.candidates.values() if candidate.can_win}


def _finding_in_pieces(test: Mapping[str, Any]) -> list[str | int]:
    """Return the verdict's first sentence as texts, with a candidate's id wherever it names one."""
    marked_ids = {role: f"{_MARK}{test.get(f'{role}_id')}{_MARK}" for role in ("winner", "baseline", "closest")}
    _, finding, *_ = verdict.sentences({**test, **marked_ids})
    return [int(piece) if index % 2 else piece for index, piece in enumerate(finding.split(_MARK))]
