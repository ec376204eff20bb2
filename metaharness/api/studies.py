"""Studies: the same search under each view, or by each optimiser, on equal budgets."""

from collections.abc import Mapping, Sequence

from metaharness.api import header, operations, searching
from metaharness.config.compose import compose
from metaharness.config.setup import Setup
from metaharness.errors import BudgetSpent, UserError
from metaharness.report.study import Arm, Study
from metaharness.reporter import Reporter
from metaharness.runs import folder

_PLAIN_TEST = ("test.votes=0", "test.models=[]", "test.also=[]", "test.against=null")


async def ablation(overrides: Sequence[str], reporter: Reporter) -> Study:
    setup = Setup(compose(header.take_run(overrides)[1]))
    if not setup.proposer.is_agent:
        raise UserError("`tune` reads no trace, so the views would not differ: add proposer=claude-code, or agent.")
    arms = {view: f"view={view}" for view in ("scores", "summaries", "full")}
    return await _study("ablation", setup, overrides, arms, setup.settings.study.seeds or [0, 1, 2], reporter)


async def compare(overrides: Sequence[str], reporter: Reporter) -> Study:
    setup = Setup(compose(header.take_run(overrides)[1]))
    arms = {name: f"optimiser={name}" for name in ("meta-harness", *setup.settings.study.rivals)}
    for name in arms:
        searching.check_optimiser(setup, name)
    return await _study("compare", setup, overrides, arms, setup.settings.study.seeds or [0], reporter)


async def _study(
    kind: str, setup: Setup, overrides: Sequence[str], arms: Mapping[str, str], seeds: Sequence[int], reporter: Reporter
) -> Study:
    """Each arm and seed is an ordinary run, so the same command resumes it. None is raced: a median needs all."""
    named, overrides = header.take_run(overrides)
    home = folder.place(named) if named else searching.default_folder(setup, kind)
    if folder.is_run(home):
        raise UserError(f"{home} is a single run: give run= a new folder, or that of an earlier {kind}.")
    reporter.note(f"This makes {len(arms) * len(seeds)} searches in {home}. The budget applies to each.")
    done, allowed = [], setup.settings.budget.iterations * setup.settings.budget.candidates
    for seed in seeds:
        for name, setting in arms.items():
            run = f"run={home / f'{name}-seed{seed}'}"
            ended = await searching.search([*overrides, setting, f"seed={seed}", "racing=false", run], reporter)
            if ended.cap:  # The arms would no longer have had the same number of evaluations.
                raise BudgetSpent(f"{ended.cap} in {ended.path}")
            if (short := allowed - sum(each.iteration > 0 for each in ended.candidates)) > 0:
                reporter.note(f"Warning: {name} made {short} fewer than its {allowed} proposals: see {ended.path}.")
            tested = (
                (await operations.test([run, *_PLAIN_TEST], reporter)).winner.result.score
                if kind == "compare"
                else None
            )
            done.append(Arm(name, seed, ended.candidates, ended.spent, tested))
    study = Study(kind, home, done)
    study.save()
    folder.mark_latest(home / f"{'full' if kind == 'ablation' else 'meta-harness'}-seed{seeds[0]}")
    return study
