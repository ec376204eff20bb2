"""Fixes the winner and the baseline, on the select split where there is one, before any test example is run."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field, NonNegativeFloat, PositiveInt

from metaharness.errors import UserError
from metaharness.evaluation.evaluate import evaluate
from metaharness.evaluation.session import Bench
from metaharness.loop.estimate import Estimator
from metaharness.models.base import Strict, Usage
from metaharness.reporter import Reporter
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, Result, frontier, ranked


class Preference(Strict):
    finalists: PositiveInt
    max_context: NonNegativeFloat | None
    max_usd: NonNegativeFloat | None
    margin: float | None = Field(ge=0, lt=1)


@dataclass(frozen=True)
class Choice:
    winner: Candidate
    baseline: Candidate  # The best seed.
    selected: Mapping[int, Result]  # The finalists' results on the select split, by id.


def entrants(run: History) -> list[Candidate]:
    """Those that are always tested: the frontier, the seeds and the controls."""
    seeds = [each for each in run.candidates.values() if each.iteration == 0]
    if any(seed in run.unfinished for seed in seeds):
        raise UserError(f"The seeds of {run.path} are not all evaluated: finish `metaharness search run={run.path}`.")
    if not frontier(seeds):
        raise UserError(f"No seed of {run.path} calls the model and works, so there is no baseline: add one to seeds=.")
    others = [each for each in run.candidates.values() if each.result and (each in seeds or each.control)]
    return ranked({each.id: each for each in [*run.frontier, *others]}.values())


def to_select(run: History, bench: Bench, wanted: Preference) -> list[Candidate]:
    """Those that are scored on the select split. There are none where there is nothing to choose, or no such split."""
    finalists = _finalists(run, bench, wanted)
    return finalists if len(finalists) > 1 and all(dataset.items("select") for dataset in bench.datasets) else []


async def choose(run: History, bench: Bench, wanted: Preference, reporter: Reporter) -> Choice:
    selected: dict[int, Result] = {}
    for finalist in to_select(run, bench, wanted):
        work = Estimator(bench).work_of(finalist.result, "select")
        reporter.start(f"{finalist.name} on the select split", bench.size("select"), work)
        folder = run.private / "select" / finalist.label
        selected[finalist.id] = await evaluate(bench, run.sources[finalist.id], "select", folder, reporter.advance)

    def score(candidate: Candidate) -> float:
        result = selected.get(candidate.id) or candidate.result
        return round(result.score, 12) if result else 0

    # A tie goes to the better on the search set.
    order = sorted(ranked(_finalists(run, bench, wanted)), key=score, reverse=True)
    best = [each for each in order if _fits(each, bench, wanted)]
    if wanted.margin is not None:
        close = [each for each in best if score(each) >= score(best[0]) - wanted.margin - 1e-9]
        best = sorted(close, key=lambda candidate: _cost(candidate, bench))
    return Choice(best[0], next(each for each in order if each.iteration == 0), selected)


def last_winner(run: History) -> Candidate | None:
    """That of the latest test, unless the search has gone on since."""
    current = run.tests and run.tests[-1]["evaluated"] == len(run.usd_after)
    return run.candidates[run.tests[-1]["winner"]] if current else None


def _finalists(run: History, bench: Bench, wanted: Preference) -> list[Candidate]:
    if wanted.max_usd is not None and bench.gateway.tariff is None:
        raise UserError("winner.max_usd needs a price: set model.price.input and model.price.output.")
    seeds = [each for each in entrants(run) if each.iteration == 0 and each.can_win]
    allowed = ranked(each for each in run.candidates.values() if each.can_win and _fits(each, bench, wanted))
    if not allowed:
        raise UserError("No candidate is within winner.max_context and winner.max_usd: raise them, or search on.")
    return list({each.id: each for each in [*allowed[: wanted.finalists], *frontier(allowed), *seeds[:2]]}.values())


def _cost(candidate: Candidate, bench: Bench) -> tuple[float, float]:
    """The dollars and the context tokens of an example."""
    assert candidate.result
    read, written = candidate.result.context_tokens, candidate.result.completion_tokens
    return bench.gateway.cost(Usage(round(read), round(written))).usd, read


def _fits(candidate: Candidate, bench: Bench, wanted: Preference) -> bool:
    limits = zip(_cost(candidate, bench), (wanted.max_usd, wanted.max_context), strict=True)
    return all(limit is None or value <= limit for value, limit in limits)
