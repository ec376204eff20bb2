"""The smoke test: a whole set-up taken through one short iteration, its test and its report."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from metaharness.api import header, operations
from metaharness.api.opening import opened
from metaharness.config.compose import compose
from metaharness.config.overrides import combine
from metaharness.config.setup import Setup
from metaharness.errors import BudgetSpent, Outage, UserError
from metaharness.grading.judge import Judge
from metaharness.loop.projection import FullSearch, Projection, project
from metaharness.loop.search import Search
from metaharness.models.base import Model, Provider
from metaharness.report import page
from metaharness.reporter import Reporter
from metaharness.runs import folder
from metaharness.runs.records import Candidate

_FAULTS = (UserError, Outage, BudgetSpent)
_SMOKE_SETTINGS = (
    *("smoke.running=true", "budget.candidates=1", "task.trials=1", "test.trials=1"),
    *("test.votes=0", "racing=false", "hard.share=null", "then_tune=0", "optimiser=meta-harness"),
)


@dataclass
class Part:
    status: Literal["passed", "failed", "not reached"] = "not reached"
    detail: str = ""


@dataclass
class SmokeTest:
    path: Path
    parts: dict[str, Part] = field(default_factory=dict)
    projection: Projection | None = None
    search_cap: float | None = None  # The full search's, in dollars, if it does not come from an estimate.
    usd: float = 0
    seconds: float = 0

    @property
    def failed(self) -> list[str]:
        return [name for name, part in self.parts.items() if part.status == "failed"]

    def to_json(self) -> dict[str, Any]:
        return {
            "run": str(self.path),
            "passed": not self.failed,
            "parts": {name: asdict(part) for name, part in self.parts.items()},
            "projection": self.projection and self.projection.to_json(),
            "usd": self.usd,
            "seconds": self.seconds,
        }

    @contextmanager
    def checking(self, name: str) -> Iterator[Part]:
        """A part passes unless it raises, or unless the block marks it as failed."""
        part = self.parts[name] = Part("passed")
        try:
            yield part
        except _FAULTS as error:
            reason = "it reached its share of smoke.usd" if _is_dollar_cap(error) else str(error)
            self.parts[name] = Part("failed", reason)
            raise


async def smoke(overrides: Sequence[str], reporter: Reporter) -> SmokeTest:
    named, overrides = header.take_run(overrides)
    if named:
        raise UserError("A smoke test has a folder of its own: remove run=, and give the settings of the search.")
    full = Setup(compose(overrides))
    small = _small_setup(full)
    folder.SMOKE_TESTS.mkdir(parents=True, exist_ok=True)
    test = SmokeTest(Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M-"), dir=folder.SMOKE_TESTS)))
    judge = ["judge"] if small.task.models else []
    iteration = ["proposer", "candidate"] if small.settings.budget.iterations else []
    test.parts = {name: Part() for name in ["set-up", *judge, "seeds", *iteration, "test", "report"]}

    began = time.monotonic()
    with folder.removed_if_unused(test.path):
        try:
            await _search(test, small, full, reporter)
        except _FAULTS as error:
            if not test.failed:
                test.parts["set-up"] = Part("failed", str(error))
    if test.parts["seeds"].status == "passed":
        with suppress(*_FAULTS):
            await _test(test, reporter)
        with suppress(*_FAULTS), test.checking("report") as part:
            part.detail = str(page.save(test.path, None, page.TRACE_MB))
    test.seconds = time.monotonic() - began
    return test


def _small_setup(full: Setup) -> Setup:
    """The same set-up on a handful of examples."""
    sizes = [f"data.sample.{split}={size}" for split, size in full.settings.smoke.sample.items()]
    iterations = f"budget.iterations={min(1, full.settings.budget.iterations)}"
    return Setup(compose(combine(full.config.overrides, [*_SMOKE_SETTINGS, iterations, *sizes])))


async def _search(test: SmokeTest, small: Setup, full: Setup, reporter: Reporter) -> None:
    iterations = small.settings.budget.iterations
    async with opened(small, test.path, small.config.overrides, reporter, small.proposers, iterations) as search:
        test.parts["set-up"] = Part("passed", f"{small.model.settings.name}, with the {small.sandbox.name} sandbox")
        try:
            with suppress(*_FAULTS):
                await _check_judge(test, search)
            await _check_seeds(test, search)
            if iterations:
                with suppress(*_FAULTS):
                    await _check_iteration(test, search)
            if test.parts["seeds"].status == "passed":
                test.projection = await project(search, _full_search(search, full))
                test.search_cap = _search_cap(search, full)
        finally:
            test.usd += search.bench.gateway.meter.spent.usd


async def _check_judge(test: SmokeTest, search: Search) -> None:
    """A handful of examples may hold none for the judge, so it gets one of its own."""
    for model in search.bench.task.models.values():
        with test.checking("judge") as part:
            judge = Judge(search.bench.gateway.with_model(cast(Provider, model), "judge"))
            facts = {"Problem": "What is 2 + 2?", "Reference answer": "4"}
            grade = await judge.grade("Say whether the response is correct.", facts, "It is 4.", lambda *_, **__: None)
            part.detail = model.settings.name
            if not grade.score:
                part.status = "failed"
                part.detail += " takes a correct answer for a wrong one"


async def _check_seeds(test: SmokeTest, search: Search) -> None:
    with test.checking("seeds") as part:
        await search.evaluate_new_candidates()
        seeds = list(search.run.candidates.values())
        _record_evaluations(part, seeds, test.path)
        if part.status == "passed" and not search.run.frontier:
            part.status = "failed"
            part.detail = "none of them calls the model"


async def _check_iteration(test: SmokeTest, search: Search) -> None:
    with test.checking("proposer") as part:
        await search.propose_and_validate(1)
        proposals = [candidate for candidate in search.run.candidates.values() if candidate.iteration]
        accepted = [candidate.name for candidate in proposals if candidate.accepted]
        if not accepted:
            reasons = [f"{candidate.name} is {candidate.status}: {candidate.reason}" for candidate in proposals]
            part.status = "failed"
            part.detail = search.run.iterations[1]["problem"] or " ".join(reasons[0].split())[:300]
            return
        part.detail = f"{search.proposers[0].name} wrote {accepted[0]}"
    with test.checking("candidate") as part:
        await search.evaluate_new_candidates()
        evaluated = [candidate for candidate in search.run.candidates.values() if candidate.name in accepted]
        _record_evaluations(part, evaluated, test.path)


async def _test(test: SmokeTest, reporter: Reporter) -> None:
    with test.checking("test") as part:
        held = await operations.test([f"run={test.path}"], reporter)
        test.usd += sum(cost.usd for cost in held.spent.values())
        part.detail = f"{len(held.entrants)} tested on {', '.join(held.models)}"
        if held.missing:
            part.detail += f"; not on {', '.join(held.missing)}, for want of a key"
        for entrant in held.entrants:
            for model, result in entrant.results.items():
                if result.broken:
                    part.status = "failed"
                    part.detail = f"{entrant.name} fails on every example with {model}: see {test.path}/private/test"


def _record_evaluations(part: Part, candidates: Sequence[Candidate], run: Path) -> None:
    results = [candidate.result for candidate in candidates if candidate.result]
    failing = [candidate for candidate in candidates if candidate.result and candidate.result.failed]
    if failing:
        part.status = "failed"
        names = ", ".join(candidate.name for candidate in failing)
        part.detail = f"errors in {names}: see `metaharness failures {failing[0].id} {run}`"
        return
    part.detail = f"{len(results)} evaluated on a search set of {results[0].examples}"
    if truncated := sum(result.truncated for result in results):
        part.detail += f"; model.max_tokens cut off {truncated} of {sum(result.calls for result in results)} replies"


def _full_search(smoke: Search, full: Setup) -> FullSearch:
    settings = full.settings
    bench = replace(smoke.bench, datasets=full.datasets, trials=settings.task.trials)
    test_bench = replace(bench, trials=settings.test.trials or bench.trials)
    return FullSearch(bench, settings.budget, settings.racing, test_bench, full.test_models, len(settings.test.also))


def _search_cap(smoke: Search, full: Setup) -> float | None:
    if full.settings.budget.usd == "estimate":
        return None
    models: dict[str, Model] = {"model": smoke.bench.gateway.provider, **smoke.bench.task.models}
    if smoke.proposer_gateway:
        models["proposer.model"] = smoke.proposer_gateway.provider
    return full.settings.budget.dollar_cap(models)


def _is_dollar_cap(error: Exception) -> bool:
    return isinstance(error, BudgetSpent) and str(error).startswith("budget.usd")
