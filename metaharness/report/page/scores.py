"""Reads a candidate's score on each split, and works out its 95% interval."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from metaharness.heldout.statistics import Z_95
from metaharness.runs.data_summary import DataSummary
from metaharness.runs.records import Candidate


def scores_by_split(
    candidate: Candidate, test: Mapping[str, Any] | None, datasets: Sequence[DataSummary]
) -> dict[str, dict[str, Any]]:
    """Return the score and its interval on each split that has one. `test` is the JSON of the held-out test."""
    result = candidate.result
    if result is None:
        return {}
    scores: dict[str, float | None] = {"search": result.score}
    if test:
        finalists = test.get("finalists", test["candidates"])  # The first release listed only those that it tested.
        scores["select"] = next((entry["select_score"] for entry in finalists if entry["id"] == candidate.id), None)
        scores["test"] = next((entry["score"] for entry in test["candidates"] if entry["id"] == candidate.id), None)
    is_a_mean = result.metric == "mean"
    return {
        split: {"score": score, "interval": _interval(score, datasets, split) if is_a_mean else None}
        for split, score in scores.items()
        if score is not None
    }


def _interval(score: float, datasets: Sequence[DataSummary], split: str) -> tuple[float, float] | None:
    """Return Wilson's interval, or None if the size of the split is not known.

    It takes each input to be wholly right or wholly wrong. Fractional scores and means over trials scatter less than
    that, so for them it errs on the wide side.
    """
    sizes = [dataset.effective_size(split) for dataset in datasets]
    if not all(sizes):
        return None
    size = len(sizes) ** 2 / sum(1 / size for size in sizes)  # Each data set has the same weight in the score.
    pull = Z_95**2 / size
    centre = (score + pull / 2) / (1 + pull)
    half_width = math.sqrt(pull * score * (1 - score) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half_width), min(1.0, centre + half_width)
