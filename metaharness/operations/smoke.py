"""The smoke test, which takes the settings of a search through one short iteration, its test and its report."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from metaharness.config.data import load_data
from metaharness.config.experiment import Experiment
from metaharness.config.loading import Config, new_config, run_config
from metaharness.config.objects import build_proposer, build_task, build_test_models
from metaharness.config.overrides import Overrides
from metaharness.config.settings import OWN_OPTIMISER, Settings
from metaharness.errors import BudgetSpent, Outage, UserError
from metaharness.evaluation.evaluator import Evaluator
from metaharness.grading.judge import Judge
from metaharness.models.base import Model, Provider
from metaharness.operations import heldout
from metaharness.operations.opening import open_search
from metaharness.operations.projection import FullSearch, Projection, project
from metaharness.operations.searching import plan_of
from metaharness.proposers.base import Proposer
from metaharness.report import page
from metaharness.reporter import Reporter
from metaharness.runs import folder
from metaharness.runs.records import Candidate
from metaharness.search.budget import dollar_cap
from metaharness.search.loop import take_turn
from metaharness.search.search import Search

_EXPECTED_ERRORS = (UserError, Outage, BudgetSpent)  # These fail a part of the smoke test. Any other is a bug.
_SMOKE_VALUES = {
    "smoke.running": True,
    "budget.candidates": 1,
    "task.trials": 1,
    "test.trials": 1,
    "test.votes": 0,
    "racing": False,
    "winner.max_seconds": None,
    "hard.share": None,
    "then_tune": 0,
    "optimiser": OWN_OPTIMISER,
}


@dataclass
class Part:
    status: Literal["passed", "failed", "not reached"] = "not reached"
    detail: str = ""

    def fail(self, detail: str) -> None:
        self.status = "failed"
        self.detail = detail


@dataclass
class SmokeTest:
    path: Path
    parts: dict[str, Part] = field(default_factory=dict)  # By name, in the order in which they are checked.
    projection: Projection | None = None
    search_cap: float | None = None  # The full search's cap in dollars, unless that comes from an estimate.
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
            "projection": self.projection.to_json() if self.projection else None,
            "usd": self.usd,
            "seconds": self.seconds,
        }

    @contextmanager
    def checking(self, name: str) -> Iterator[Part]:
        """Check one part in a block. The part passes, unless the block raises or calls its `fail`."""
        part = Part("passed")
        self.parts[name] = part
        try:
            yield part
        except _EXPECTED_ERRORS as error:
            is_dollar_cap = isinstance(error, BudgetSpent) and str(error).startswith("budget.usd")
            part.fail("it reached its share of smoke.usd" if is_dollar_cap else str(error))
            raise


async def smoke(full_config: Config, reporter: Reporter) -> SmokeTest:
    """Rehearse the search that `full_config` describes, and project what that would cost."""
    config = _scaled_down(full_config)
    part_names = ["set-up"]
    if build_task(config.settings).models:
        part_names.append("judge")
    part_names.append("seeds")
    if config.settings.budget.iterations:
        part_names += ["proposer", "candidate"]
    part_names += ["test", "report"]
    folder.SMOKE_TESTS.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M-"), dir=folder.SMOKE_TESTS))
    smoke_test = SmokeTest(path, {name: Part() for name in part_names})

    began = time.monotonic()
    with folder.removed_if_unused(path):
        try:
            await _check_search(smoke_test, config, full_config.settings, reporter)
        except _EXPECTED_ERRORS as error:
            if not smoke_test.failed:
                smoke_test.parts["set-up"].fail(str(error))
    if smoke_test.parts["seeds"].status == "passed":
        with suppress(*_EXPECTED_ERRORS):
            await _check_held_out_test(smoke_test, reporter)
        with suppress(*_EXPECTED_ERRORS), smoke_test.checking("report") as part:
            part.detail = str(page.save(path, None))
    smoke_test.seconds = time.monotonic() - began
    return smoke_test


def _scaled_down(config: Config) -> Config:
    """Return the same settings for one iteration on a handful of examples."""
    settings = config.settings
    values = {
        **_SMOKE_VALUES,
        "budget.iterations": min(1, settings.budget.iterations),
        "data.sample": settings.smoke.sample,
    }
    return new_config(config.overrides.updated_by(Overrides.from_values(values)))


async def _check_search(smoke_test: SmokeTest, config: Config, full_settings: Settings, reporter: Reporter) -> None:
    proposer = build_proposer(config.settings)
    experiment = Experiment.build(config)
    async with open_search(experiment, smoke_test.path, plan_of(config.settings), proposer, reporter) as search:
        detail = f"{experiment.model.settings.name}, with the {experiment.sandbox.name} sandbox"
        smoke_test.parts["set-up"] = Part("passed", detail)
        try:
            with suppress(*_EXPECTED_ERRORS):
                await _check_judge(smoke_test, search.evaluator)
            await _check_seeds(smoke_test, search)
            if not search.finished:
                with suppress(*_EXPECTED_ERRORS):
                    await _check_iteration(smoke_test, search, proposer)
            if smoke_test.parts["seeds"].status == "passed":
                smoke_test.projection = await project(search, _full_search(search.evaluator, full_settings))
                smoke_test.search_cap = _full_search_cap(search, full_settings)
        finally:
            smoke_test.usd += search.evaluator.gateway.meter.spent.usd


async def _check_judge(smoke_test: SmokeTest, evaluator: Evaluator) -> None:
    """A handful of examples may have none that needs the judge, so it is given one of its own."""
    for model in evaluator.task.models.values():
        with smoke_test.checking("judge") as part:
            judge = Judge(evaluator.gateway.with_model(cast("Provider", model), "judge"))
            facts = {"Problem": "What is 2 + 2?", "Reference answer": "4"}
            grade = await judge.grade("Say whether the response is correct.", facts, "It is 4.", _record_nothing)
            part.detail = model.settings.name
            if not grade.score:
                part.fail(f"{model.settings.name} takes a correct answer for a wrong one")


def _record_nothing(event: str, **fields: Any) -> None:
    pass


async def _check_seeds(smoke_test: SmokeTest, search: Search) -> None:
    with smoke_test.checking("seeds") as part:
        await search.evaluate_seeds()
        _judge_evaluations(part, search.run.seeds, smoke_test.path)
        if part.status == "passed" and not search.run.frontier:
            part.fail("none of them calls the model")


async def _check_iteration(smoke_test: SmokeTest, search: Search, proposer: Proposer) -> None:
    with smoke_test.checking("proposer") as part:
        workspace = await search.ask(proposer.name, confined=proposer.confined)
        problem = await take_turn(proposer, workspace, search)
        proposals = await search.validate(workspace)
        accepted = [proposal.name for proposal in proposals.values() if proposal.accepted]
        if not accepted:
            refused = await search.tell(workspace, problem)
            part.fail(search.run.iterations[workspace.iteration].turn.problem or _describe_refusal(refused[0]))
            return
        part.detail = f"{proposer.name} wrote {accepted[0]}"
    with smoke_test.checking("candidate") as part:
        candidates = await search.tell(workspace, problem)
        _judge_evaluations(part, candidates, smoke_test.path)


def _describe_refusal(candidate: Candidate) -> str:
    return " ".join(f"{candidate.name} is {candidate.status}: {candidate.reason}".split())[:300]


async def _check_held_out_test(smoke_test: SmokeTest, reporter: Reporter) -> None:
    with smoke_test.checking("test") as part:
        result = await heldout.test(run_config(Overrides.from_values({"run": smoke_test.path})), reporter)
        smoke_test.usd += sum(cost.usd for cost in result.spent_by.values())
        part.detail = f"{len(result.harnesses)} tested on {', '.join(result.models)}"
        if result.missing_models:
            part.detail += f"; not on {', '.join(result.missing_models)}, for want of a key"
        for harness in result.harnesses:
            for model, model_result in harness.results.items():
                if model_result.broken:
                    part.fail(f"{harness.name} fails on every example with {model}: see {smoke_test.path}/private/test")


def _judge_evaluations(part: Part, candidates: Sequence[Candidate], run_path: Path) -> None:
    """Fail the part if any of the candidates failed on an example. A low score is no failure."""
    failing = [candidate for candidate in candidates if candidate.result and candidate.result.failed]
    if failing:
        names = ", ".join(candidate.name for candidate in failing)
        part.fail(f"errors in {names}: see `metaharness failures {failing[0].id} {run_path}`")
        return
    results = [candidate.result for candidate in candidates if candidate.result]
    part.detail = f"{len(results)} evaluated on a search set of {results[0].examples}"
    truncated = sum(result.truncated for result in results)
    if truncated:
        part.detail += f"; model.max_tokens cut off {truncated} of {sum(result.calls for result in results)} replies"


def _full_search(smoke_evaluator: Evaluator, settings: Settings) -> FullSearch:
    datasets = load_data(settings, build_task(settings)).sampled
    evaluator = replace(smoke_evaluator, datasets=datasets, trials=settings.task.trials)
    return FullSearch(
        evaluator=evaluator,
        budget=settings.budget,
        racing=settings.racing,
        test_trials=settings.test.trials or evaluator.trials,
        test_models=build_test_models(settings, evaluator.gateway.provider),
        test_extras=len(settings.test.also),
    )


def _full_search_cap(smoke_search: Search, settings: Settings) -> float | None:
    if settings.budget.usd == "estimate":
        return None
    evaluator = smoke_search.evaluator
    models: dict[str, Model] = {"model": evaluator.gateway.provider, **evaluator.task.models}
    if smoke_search.proposer_gateway:
        models["proposer.model"] = smoke_search.proposer_gateway.provider
    return dollar_cap(settings.budget, models)
