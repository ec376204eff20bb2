"""The `search`, `ask` and `tell` commands."""

import importlib
import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from metaharness.concurrency import run_concurrently
from metaharness.config.experiment import Experiment
from metaharness.config.loading import Config, in_existing_folder
from metaharness.config.objects import build_proposer
from metaharness.config.settings import OWN_OPTIMISER, Settings
from metaharness.errors import BudgetSpent, UserError, require_extra
from metaharness.operations.naming import default_folder
from metaharness.operations.opening import open_search
from metaharness.proposers.base import Proposer
from metaharness.proposers.tune import Tune
from metaharness.proposers.workspace import candidates_in_outbox, kind_of_candidate
from metaharness.report.status_recorder import StatusRecorder
from metaharness.reporter import Reporter
from metaharness.rivals.rival_search import RivalSearch
from metaharness.runs import folder
from metaharness.runs.history import History, OpenAsk
from metaharness.runs.queue import in_queue
from metaharness.search.loop import optimise
from metaharness.search.outcome import SearchOutcome
from metaharness.search.search import Search
from metaharness.search.settings import SearchPlan

ASK_ORIGIN = "ask"  # The origin of candidates that come in through `ask` and `tell`.


async def search(config: Config, reporter: Reporter) -> SearchOutcome:
    """Start a search, or resume the one that `run=`, or else the same settings, name."""
    with StatusRecorder("search", reporter) as recorder:
        outcome = await _search(config, recorder)
        recorder.cap = outcome.cap
        return outcome


async def ask(config: Config, to: str | None, reporter: Reporter) -> tuple[Path, Path]:
    """Evaluate whatever is waiting, and prepare a folder for an iteration. Return the run, and that folder."""
    with StatusRecorder("ask", reporter) as recorder:
        return await _ask(config, to, recorder)


async def tell(config: Config, reporter: Reporter, only_folder: Path | None = None) -> SearchOutcome:
    """Validate and evaluate the outbox of each open folder that has candidates, or finish doing so."""
    with StatusRecorder("tell", reporter) as recorder:
        outcome = await _tell(config, recorder, only_folder)
        recorder.cap = outcome.cap
        return outcome


async def _search(config: Config, reporter: Reporter) -> SearchOutcome:
    settings = config.settings
    proposer = build_proposer(settings)
    check_optimiser(settings.optimiser, proposer)
    experiment, path = _experiment_and_folder(config, proposer, proposer.name)
    plan = plan_of(settings)
    if proposer.name == "tune" and plan.proposers > 1:  # Its turns would only pick the same values side by side.
        reporter.note("budget.proposers has no effect with `tune`, whose turns take no time.")
        plan = replace(plan, proposers=1)
    async with open_search(experiment, path, plan, proposer, reporter) as opened:
        if opened.plan.rival:
            return await opened.within_budget(partial(_optimise_with_rival, opened, settings.optimiser))
        tuners = [Tune(after=proposer.name) for _ in range(settings.then_tune)]
        return await opened.within_budget(partial(optimise, opened, [proposer, *tuners]))


async def _ask(config: Config, to: str | None, reporter: Reporter) -> tuple[Path, Path]:
    experiment, path = _experiment_and_folder(config, build_proposer(config.settings), ASK_ORIGIN)
    plan = _plan_for_outsider(config.settings, 0)
    async with in_queue(path, reporter.note), open_search(experiment, path, plan, None, reporter) as opened:
        outcome = await opened.within_budget(opened.evaluate_seeds)
        if outcome.cap:
            raise BudgetSpent(outcome.cap)
        run = opened.run
        open_asks = [asked for asked in run.open_asks if asked.folder.is_dir()]
        up_to_date = [asked for asked in open_asks if asked.iterations_seen == len(run.iterations)]
        if up_to_date and len(open_asks) >= opened.plan.proposers and not to:
            return path, up_to_date[-1].folder  # It keeps whatever has been written there.
        if not opened.has_room_for(iterations=len(open_asks) + 1):
            raise _no_room_for_examples(opened.plan, outcome, open_asks)

        default_name = f"{path.resolve().name}-{opened.next_iteration:02}-{secrets.token_hex(2)}"
        destination = Path(to).expanduser() if to else folder.RUNS / "asks" / default_name
        folder.check_free(destination.absolute())
        workspace = await opened.ask(ASK_ORIGIN, destination.absolute())
        return path, workspace.folder


def _no_room_for_examples(plan: SearchPlan, outcome: SearchOutcome, open_asks: Sequence[OpenAsk]) -> UserError:
    cause = f"budget.examples={plan.examples} has no room for another iteration"
    if open_asks:
        folders = ", ".join(str(asked.folder) for asked in open_asks)
        return UserError(f"{cause}, beside those that are open: raise it, or `tell` or delete {folders}.")
    return UserError(
        f"{cause}, after {outcome.examples_evaluated} examples: "
        "raise it, lower budget.candidates, or go on to the test."
    )


async def _tell(config: Config, reporter: Reporter, only_folder: Path | None) -> SearchOutcome:
    assert config.run_path
    async with in_queue(config.run_path, reporter.note):
        history = History(config.run_path)
        asks = _asks_to_tell(history, only_folder)
        plan = _plan_for_outsider(config.settings, len(history.iterations) + len(asks) if asks else 0)
        async with open_search(Experiment.build(config), history.path, plan, None, reporter) as opened:
            return await opened.within_budget(partial(_hand_in, opened, asks))


async def _hand_in(opened: Search, asks: Sequence[OpenAsk]) -> None:
    await opened.evaluate_seeds()
    await run_concurrently(opened.tell(opened.reopen(ASK_ORIGIN, asked)) for asked in asks)


def _asks_to_tell(history: History, only_folder: Path | None) -> list[OpenAsk]:
    open_asks = [
        asked for asked in history.open_asks if only_folder is None or asked.folder.resolve() == only_folder.resolve()
    ]
    filled = [asked for asked in open_asks if candidates_in_outbox(asked.folder)]
    if filled or history.unfinished:
        return filled
    if only_folder and not open_asks:
        raise UserError(f"{only_folder} has been told already: `metaharness ask` prepares another folder.")
    if not open_asks:
        raise UserError(f"{history.path} is not waiting for candidates: `metaharness ask` first.")
    latest = open_asks[-1].folder
    raise UserError(
        f"{latest / 'outbox'} holds no {kind_of_candidate(latest)}: write your candidates there, and `tell` again."
    )


def plan_of(settings: Settings) -> SearchPlan:
    budget = settings.budget
    if settings.optimiser != OWN_OPTIMISER:  # A rival makes as many proposals as our loop may, one in each iteration.
        return SearchPlan(
            iterations=budget.iterations * budget.candidates,
            candidates=1,
            examples=budget.examples,
            hours=budget.hours,
            rival=True,
            rival_setup=settings.rival_setup,
        )
    return SearchPlan(
        iterations=budget.iterations,
        candidates=budget.candidates,
        view=settings.view,
        racing=settings.racing,
        ladder=settings.ladder and not settings.smoke.running,
        proposers=budget.proposers,
        examples=budget.examples,
        patience=budget.patience,
        probe_calls=budget.probe_calls,
        hours=budget.hours,
        tuned_afterwards=settings.then_tune > 0,
        smoke=settings.smoke.running,
    )


def check_optimiser(name: str, proposer: Proposer) -> None:
    """Raise `UserError` if an optimiser is not installed, or lacks the model that it would write with."""
    if name != OWN_OPTIMISER and proposer.model is None:
        raise UserError(f"{name} writes with the proposer's model: add proposer=agent, or another that has one.")
    if name in ("gepa", "openevolve"):
        require_extra("compare", name)


def _experiment_and_folder(config: Config, proposer: Proposer, last_word_of_name: str) -> tuple[Experiment, Path]:
    experiment = Experiment.build(config)
    if config.run_path:
        return experiment, config.run_path
    path = default_folder(experiment, proposer, last_word_of_name)
    config = in_existing_folder(config, path)
    if config.settings.reader_version != experiment.settings.reader_version:
        experiment = Experiment.build(config)
    return experiment, path


def _plan_for_outsider(settings: Settings, iterations: int) -> SearchPlan:
    """`budget.iterations` does not limit someone who proposes through `ask` and `tell`, and no other has a turn."""
    return replace(
        plan_of(settings),
        iterations=iterations,
        candidates=settings.budget.candidates,
        view=settings.view,
        rival=False,
        tuned_afterwards=False,
    )


async def _optimise_with_rival(opened: Search, name: str) -> None:
    await opened.evaluate_seeds()
    if not opened.finished:
        rival = importlib.import_module(f"metaharness.rivals.{name}")
        await rival.optimise(RivalSearch(opened, name))
