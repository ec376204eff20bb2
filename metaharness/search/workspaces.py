"""Prepares the workspace of each iteration."""

import asyncio
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from metaharness.apps.pool import app_workers_of
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models.gateway import Gateway
from metaharness.proposers.workspace import Workspace
from metaharness.runs import asked_folders
from metaharness.runs.history import History
from metaharness.runs.trace import Trace
from metaharness.runs.views import copy_view
from metaharness.sandbox.local import write_launcher_scripts
from metaharness.search import outbox
from metaharness.search.settings import SearchPlan
from metaharness.search.skill import describe_starts, render_skill
from metaharness.search.summaries import write_missing_summaries
from metaharness.storage import cache_folder


@dataclass(frozen=True)
class TurnPlan:
    iteration: int
    # Where several proposers are at work: the candidate that is suggested to this one, and those of the others.
    start: int | None = None
    starts_of_others: Sequence[int] = ()


@dataclass(frozen=True)
class Workspaces:
    run: History
    evaluator: Evaluator
    plan: SearchPlan
    proposer_gateway: Gateway | None
    checks_leads: bool = False
    _summarising: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def make_temporary(self, turn: TurnPlan, *, confined: bool) -> Workspace:
        """Prepare a workspace inside the run, for a proposer that this process runs."""
        name = "workspace" if self.plan.proposers == 1 else f"workspace-{turn.iteration:02}"
        folder = (self.run.path / name).resolve()
        shutil.rmtree(folder, ignore_errors=True)  # A killed search leaves its workspace behind.
        if outbox.saved_path(self.run, turn.iteration).is_dir():
            transcript_path = None  # This turn has been taken, and its transcript is in place.
        else:
            self._set_aside_interrupted_turn(turn.iteration)
            transcript_path = self.run.iteration_folder(turn.iteration) / "transcript.jsonl"
        await self._fill(folder, turn, in_sandbox=True, hard_links=confined)
        return self.at(folder, turn.iteration, transcript_path)

    async def make_lasting(self, turn: TurnPlan, folder: Path) -> Workspace:
        """Prepare a workspace for the user, or an agent of theirs. Its `bin/` has `metaharness` and `python`."""
        self._set_aside_interrupted_turn(turn.iteration)
        await self._fill(folder, turn, in_sandbox=False, hard_links=False)
        write_launcher_scripts(folder / "bin", cache_folder())
        asked_folders.mark(folder, self.run.path)
        return self.at(folder, turn.iteration)

    def at(self, folder: Path, iteration: int, transcript_path: Path | None = None) -> Workspace:
        """Return the workspace of a folder that is already prepared."""
        app_workers = app_workers_of(self.evaluator)
        workspace = Workspace(
            folder=folder,
            iteration=iteration,
            candidates=self.plan.candidates,
            seed=self.evaluator.seed,
            sandbox=self.evaluator.workers.sandbox,
            hidden=self.evaluator.workers.hidden,
            gateway=self.proposer_gateway,
            transcript=Trace(transcript_path),
            smoke=self.plan.smoke,
            with_programs=app_workers.application.with_programs if app_workers else None,
        )
        if self.proposer_gateway is None:
            return workspace
        return replace(workspace, gateway=self.proposer_gateway.paid_by(workspace.payer))

    async def _fill(self, folder: Path, turn: TurnPlan, *, in_sandbox: bool, hard_links: bool) -> None:
        if self.plan.rival:
            (folder / "outbox").mkdir(parents=True)
            return
        if self.plan.view == "summaries":
            summarising_model = (self.proposer_gateway or self.evaluator.gateway).provider
            gateway = self.evaluator.gateway.with_model(summarising_model, "summaries")
            async with self._summarising:
                await write_missing_summaries(self.run.experience, gateway)
        copy_view(self.run.experience.path, folder / "experience", self.plan.view, hard_links=hard_links)
        (folder / "outbox").mkdir()
        (folder / "scratch").mkdir()
        app_workers = app_workers_of(self.evaluator)
        if app_workers:
            app_workers.application.write_tools(folder)
        skill = render_skill(
            self.evaluator, self.plan, turn.iteration, in_sandbox=in_sandbox, checks_leads=self.checks_leads
        )
        if turn.start is not None:
            others = [self.run.candidates[start] for start in turn.starts_of_others]
            skill += describe_starts(self.run.candidates[turn.start], others)
        (folder / "SKILL.md").write_text(skill, "utf-8")

    def _set_aside_interrupted_turn(self, iteration: int) -> None:
        """Move the transcript of an interrupted turn out of the experience, so that the new turn does not see it."""
        interrupted = self.run.iteration_folder(iteration)
        if not interrupted.exists():
            return
        for attempt in count(1):
            destination = self.run.private / "interrupted" / f"{interrupted.name}-{attempt}"
            if not destination.exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                interrupted.rename(destination)
                return
