"""Search: whole, or a step at a time."""

import importlib
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from metaharness.api import header
from metaharness.api.opening import opened
from metaharness.compare.arena import Arena
from metaharness.config.compose import compose
from metaharness.config.overrides import parts
from metaharness.config.setup import Setup
from metaharness.errors import BudgetSpent, UserError, require_extra
from metaharness.export.folder import check_free
from metaharness.loop.search import Summary
from metaharness.loop.skill import OUTSIDE
from metaharness.proposers import workspace
from metaharness.proposers.handed import Handed
from metaharness.reporter import Reporter
from metaharness.runs import folder
from metaharness.runs.history import History
from metaharness.sandbox.local import write_commands
from metaharness.storage import digest


async def search(overrides: Sequence[str], reporter: Reporter) -> Summary:
    """Start a search, or go on with the one that `run=`, or else the same set-up, names."""
    setup, path = _locate(overrides)
    rival = setup.settings.optimiser
    check_optimiser(setup, rival)
    async with opened(setup, path, overrides, reporter, setup.proposers, setup.settings.budget.iterations) as ours:

        async def rival_loop() -> None:
            await ours.evaluate_new_candidates()
            if ours.proposer_gateway:
                await importlib.import_module(f"metaharness.compare.{rival}").optimise(Arena(ours, rival))

        return await ours.until_spent(ours.loop if rival == "meta-harness" else rival_loop)


async def ask(overrides: Sequence[str], to: str | None, reporter: Reporter) -> tuple[Path, Path]:
    """Evaluate what is waiting, and prepare the next iteration's folder. Returns the run, and that folder."""
    if all(parts(each)[1].startswith(("budget", "racing")) for each in overrides):  # No other set-up is named.
        with suppress(UserError):
            overrides = [*overrides, f"run={folder.find_run(None)}"]
    setup, path = _locate(overrides, Handed.name)
    async with opened(setup, path, overrides, reporter, [], 0) as ours:
        run, number = ours.run, len(ours.run.iterations) + 1
        if cap := (await ours.until_spent(ours.loop)).cap:
            raise BudgetSpent(cap)
        if number in run.asked and run.asked[number].is_dir() and not to:
            return path, run.asked[number]  # With whatever has been written there.
        name = f"{path.resolve().name}-{number:02}-{secrets.token_hex(2)}"
        place = (Path(to).expanduser() if to else folder.RUNS / "asks" / name).absolute()
        check_free(place)
        told = await ours.briefing(number, OUTSIDE)
        workspace.prepare(place, run.experience.path, ours.view, told, confined=False)
        write_commands(place / "bin")
        run.ask(number, place)
        return path, place


async def tell(overrides: Sequence[str], reporter: Reporter) -> Summary:
    """Validate and evaluate what is in the outbox of the folder that `ask` prepared."""
    named, overrides = header.take_run(overrides)
    past = History(folder.find_run(named))
    setup, number = header.reopen(past.path, overrides), len(past.iterations) + 1
    if number not in past.asked and not past.unfinished:
        raise UserError(f"{past.path} is not waiting for candidates: `metaharness ask` first.")
    handed = [Handed(past.asked[number] / "outbox")] if number in past.asked else []
    async with opened(setup, past.path, overrides, reporter, handed, number if handed else 0) as ours:
        return await ours.until_spent(ours.loop)


def check_optimiser(setup: Setup, name: str) -> None:
    if name != "meta-harness" and setup.proposer.model is None:
        raise UserError(f"{name} writes with the proposer's model: add proposer=agent, or another that has one.")
    if name in ("gepa", "openevolve"):
        require_extra("compare", name)


def default_folder(setup: Setup, who: str = "") -> Path:
    """Named for all that makes this search another one. A budget or an address does not.

    Nor does a release's edit of a shipped seed: a run that was started with the earlier text is found again.
    """
    settings, proposer = setup.settings, setup.proposer
    seeds = [setup.harness(name) for name in settings.seeds]
    how = [proposer.name, proposer.model and proposer.model.identity, settings.proposer.get("command")]
    words = [*(dataset.name for dataset in setup.datasets), Path(setup.model.settings.name).name, who or proposer.name]
    stem = re.sub(r"[^\w.]+", "-", "-".join([*words, ""]).lower())
    binding = setup.binding

    def named_with(shipped: Mapping[str, str]) -> Path:
        sources = [shipped.get(seed.name, seed.source) if seed.origin == "shipped" else seed.source for seed in seeds]
        mark = digest(binding, sources, how, settings.then_tune, settings.experience.model_dump())
        return folder.RUNS / f"{stem}{mark[:6]}"

    if not named_with({}).exists():
        for earlier in sorted(folder.RUNS.glob(f"{stem}*")):
            if earlier == named_with(_shipped_seeds(earlier)):
                return earlier
    return named_with({})


def _shipped_seeds(path: Path) -> dict[str, str]:
    """Their sources by name, as a run, or the first run of a study, holds them."""
    journals = sorted([*path.glob("journal.jsonl"), *path.glob("*/journal.jsonl")])
    with suppress(UserError, IndexError):  # Another run's damage is not this one's concern.
        run = History(journals[0].parent)
        return {seed.name: run.sources[id] for id, seed in run.candidates.items() if seed.origin == "shipped"}
    return {}


def _locate(overrides: Sequence[str], who: str = "") -> tuple[Setup, Path]:
    named, overrides = header.take_run(overrides)
    path = folder.place(named) if named else None
    setup = header.reopen(path, overrides) if path and folder.is_run(path) else Setup(compose(overrides))
    return setup, path or default_folder(setup, who)
