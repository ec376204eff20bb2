"""Gathers what every view of a report starts from. It takes no lock, so the search may be going on."""

import math
import shlex
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, get_args

from metaharness.report.history import remarks
from metaharness.report.page import outcome, set_up
from metaharness.report.page.scores import scores_by_split
from metaharness.report.page.spending import spending_by_phase
from metaharness.report.page.state import state_of
from metaharness.runs import folder, lineage
from metaharness.runs.history import History, Iteration
from metaharness.runs.records import Candidate, CostAxis, Result, frontier, ranked


def gather(run: History, *, is_live: bool) -> dict[str, Any]:
    """Return the JSON that the page's code knows as `facts`."""
    header = folder.read_header(run.path)
    test = run.test_report()
    datasets = set_up.datasets_of(run, header)
    candidates = _as_shown(run, test)
    best_seed = next(iter(frontier(run.seeds)), None)
    baseline_id = test["baseline_id"] if test else None
    if baseline_id is None and best_seed:
        baseline_id = best_seed.id
    return {
        "name": run.path.resolve().name,
        "run_argument": shlex.quote(str(run.path)),
        "is_live": is_live,
        "gathered_at": time.time(),
        "state": asdict(state_of(run, header)),
        "set_up": set_up.describe(run, header),
        "datasets": [{"name": data.name, "sizes": data.sizes, "labels": data.labels} for data in datasets],
        "metric": next((candidate.result.metric for candidate in candidates if candidate.result), "mean"),
        "cost_axis": run.objective.cost,
        "test": outcome.describe(test, run) if test else None,
        "winner": outcome.standing_winner(test, run) if test else None,
        "baseline": baseline_id,
        "frontier": [member.id for member in run.frontier],
        "priced": run.priced,
        "spending": spending_by_phase(run),
        "candidates": [
            _about_candidate(candidate, run) | {"scores": scores_by_split(candidate, test, datasets)}
            for candidate in ranked(candidates)
        ],
        "descent": [{"id": candidate.id, "depth": depth} for depth, candidate in lineage.as_tree(candidates)],
        "iterations": [_about_iteration(number, run.iterations[number]) for number in sorted(run.iterations)],
    }


def _as_shown(run: History, test: Mapping[str, Any] | None) -> list[Candidate]:
    """Return the candidates with their parents, with names that tell them apart, and with the test's limits."""
    sources = {candidate_id: files.source for candidate_id, files in run.files.items()}
    candidates = lineage.with_parents(list(run.candidates.values()), sources)
    uses_of_name = Counter(candidate.name for candidate in candidates)
    barred_in_test = {tested["id"]: tested.get("barred") for tested in test["candidates"]} if test else {}
    return [
        replace(
            candidate,
            name=candidate.label if uses_of_name[candidate.name] > 1 else candidate.name,
            barred=barred_in_test.get(candidate.id) or candidate.barred,
        )
        for candidate in candidates
    ]


def _about_candidate(candidate: Candidate, run: History) -> dict[str, Any]:
    result = candidate.result
    return {
        "id": candidate.id,
        "name": candidate.name,
        "iteration": candidate.iteration,
        "status": candidate.status,
        "reason": candidate.reason,
        "hypothesis": candidate.hypothesis,
        "notes": remarks(candidate),
        "parents": candidate.parents,
        "is_control": candidate.control,
        "barred": candidate.barred,
        "may_win": candidate.can_win and not candidate.barred,
        "trials_done": _trials_done(run.candidates[candidate.id], run),
        "scores_by_dataset": result.scores if result else {},
        "metrics": result.metrics if result else {},
        "costs": _costs_of(result) if result else {},
        "usd_after": run.usd_after.get(candidate.id),
    }


def _trials_done(candidate: Candidate, run: History) -> int:
    """Count the trials on the search set that have been graded so far."""
    if candidate.result:
        return candidate.result.examples * candidate.result.trials
    scores_file = run.experience.folder(candidate) / "scores.jsonl"
    return scores_file.read_bytes().count(b"\n") if scores_file.exists() else 0


def _costs_of(result: Result) -> dict[str, float]:
    """Return the mean costs of an example of the search set, without those that were not recorded."""
    costs = {axis: result.cost(axis) for axis in get_args(CostAxis)}
    return {axis: cost for axis, cost in costs.items() if math.isfinite(cost)}


def _about_iteration(number: int, iteration: Iteration) -> dict[str, Any]:
    return {
        "number": number,
        "proposer": iteration.turn.proposer,
        "problem": iteration.turn.problem,
        "cost": iteration.turn.cost,
        "files_read": iteration.turn.files_read,
        "seconds": iteration.seconds,
        "candidates": iteration.candidate_ids,
    }
