"""Opens a search. All that can be refused at no cost is refused before its folder is written."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from metaharness import source
from metaharness.api import header
from metaharness.config.bench import check_confinement, open_bench
from metaharness.config.overrides import parts
from metaharness.config.setup import Setup
from metaharness.errors import UserError
from metaharness.evaluation.session import Bench
from metaharness.loop import caps, hard
from metaharness.loop.audit import Audit
from metaharness.loop.budget import check_affordable, resolution
from metaharness.loop.estimate import costs_money
from metaharness.loop.forecast import forecast_search, foresee_seeds
from metaharness.loop.search import Search
from metaharness.loop.warm_start import file_training, record_shown
from metaharness.proposers.base import Proposer
from metaharness.reporter import Reporter
from metaharness.runs import folder
from metaharness.runs.run import Proposal, Run, locked
from metaharness.tasks.base import HARBOR_PREFIX

_TUNE_NOTE = (
    "The proposer is `tune`, which only picks values for constants that the seeds declare. It is not the paper's "
    "proposer, a coding agent: for that, give ANTHROPIC_API_KEY and set proposer=claude-code (PROPOSER in Make)."
)


@asynccontextmanager
async def opened(
    setup: Setup, path: Path, given: Sequence[str], reporter: Reporter, proposers: Sequence[Proposer], iterations: int
) -> AsyncIterator[Search]:
    """A search that is ready to go on up to `iterations`."""
    settings, keys = setup.settings, {parts(each)[1] for each in given}
    ours = settings.optimiser == "meta-harness"
    budget = settings.budget.model_copy(update={"iterations": iterations})
    with locked(path):
        run = _resumed(setup, path, reporter)
        fresh = not (run and run.candidates)
        # A run holds its seeds and what was filed, so their files are needed again only if they are named again.
        seeds = _new_seeds(setup, run) if fresh or "seeds" in keys else []
        if files := fresh or bool(keys & {"experience.runs", "experience.notes"}):
            settings.experience.check(setup.whole_datasets)
        each_turn = 1 if ours else budget.candidates  # A rival's proposal is a turn.
        turns = max(0, iterations * each_turn - len(run.iterations if run else ()))
        first = proposers[0] if turns else None
        _check_code(setup, run, seeds, first, reporter)
        model = first.model if first else None
        left = len(seeds) + len(run.unfinished if run else ()) + turns * budget.candidates // each_turn
        calls = bool(left) or settings.view == "summaries"  # Or `ask` would load a model only to copy a folder.
        others = {"proposer.model": model} if model else {}
        async with open_bench(setup, path, "search", reporter, calls, **others) as bench:
            agent = bench.gateway.with_model(model, "proposer") if model else None
            if calls and not bench.smoke and (budget.usd == "estimate" or costs_money(bench, model)):
                foreseen = await foresee_seeds(bench, run, [seed.source for seed in seeds])
                forecast = forecast_search(bench, run, foreseen, agent, racing=settings.racing and ours)
                remaining = forecast.remaining(left - len(foreseen), turns // each_turn)
                plan = [iterations, budget.candidates, settings.seeds]
                caps.announce(remaining, forecast.basis, plan, budget, bench.gateway.meter, path, reporter)
            if fresh:
                await check_affordable(bench, [seed.source for seed in seeds], agent, proposes=bool(turns))
            run = _started(setup, path, run, bench, reporter)
            if files:
                record_shown(run, setup.whole_datasets)
                file_training(run, setup.datasets)
                settings.experience.file(run)
            bench = await _with_search_set(setup, path, bench, reporter)
            if seeds:
                audit = Audit(bench.datasets)
                run.add(0, [replace(seed, flags=audit.of(seed.source).flags) for seed in seeds])
            yield Search(run, bench, proposers, agent, budget, settings.view, settings.racing and ours, reporter)


def _resumed(setup: Setup, path: Path, reporter: Reporter) -> Run | None:
    if not folder.is_run(path):
        return None
    header.check_same(path, setup)
    if changed := header.changed_limits(path, setup):
        reporter.note(f"Warning: {', '.join(changed)} changed. Earlier candidates keep the scores they had.")
    return Run(path)


def _check_code(
    setup: Setup, run: Run | None, seeds: Sequence[Proposal], proposer: Proposer | None, reporter: Reporter
) -> None:
    """That all of it may run here, and that the proposer can work from it."""
    origins = [each.origin for each in (*(run.candidates.values() if run else ()), *seeds)]
    check_confinement(setup, origins + ([proposer.name] if proposer else []), reporter)
    if proposer:
        proposer.check([*(run.sources.values() if run else ()), *(seed.source for seed in seeds)])
        setup.sandbox.check(gateway=proposer.model is not None)
        reporter.note(_TUNE_NOTE * (proposer.name == "tune"))


def _started(setup: Setup, path: Path, run: Run | None, bench: Bench, reporter: Reporter) -> Run:
    header.write(path, setup)
    folder.mark_latest(path)
    reporter.opened(path)
    run = run or Run(path)
    facts = {"sandbox": setup.sandbox.name, "priced": bench.gateway.meter.priced, "versions": header.versions()}
    run.started(overrides=setup.config.overrides, **facts)
    return run


async def _with_search_set(setup: Setup, path: Path, bench: Bench, reporter: Reporter) -> Bench:
    """A hard one is chosen once, at the start."""
    wanted = setup.settings.hard
    if wanted.share and not hard.is_chosen(path):
        baseline = setup.harness(wanted.baseline or setup.settings.seeds[0]).source
        async with bench.gateway.finishing_calls_in_flight():
            await wanted.choose(baseline, setup.prepared, bench, path, reporter)
    bench = hard.with_hard_set(bench, setup.prepared, path)
    if not bench.smoke:
        reporter.note(resolution(bench))
    return bench


def _new_seeds(setup: Setup, run: Run | None) -> list[Proposal]:
    if not setup.settings.seeds:
        raise UserError("seeds is empty: name at least one, as in seeds=[zero_shot].")
    if fixed := [name for name in setup.settings.seeds if name.startswith(HARBOR_PREFIX)]:
        raise UserError(f"{fixed[0]} is not a harness, so it cannot be a seed: name it in test.also, or `eval` it.")
    held = [seed for seed in run.candidates.values() if seed.iteration == 0] if run else []
    held_code = {source.fingerprint(run.sources[seed.id]) for seed in held} if run else set()
    # A run keeps its shipped seeds as they were, even if a later release has edited them.
    held_shipped = {seed.name for seed in held if seed.origin == "shipped"}
    seeds = {source.fingerprint(seed.source): seed for seed in map(setup.harness, setup.settings.seeds)}
    return [
        seed
        for code, seed in seeds.items()
        if code not in held_code and not (seed.origin == "shipped" and seed.name in held_shipped)
    ]
