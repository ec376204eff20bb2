"""`Search`, whose `ask` and `tell` are the only way in which proposals join a run."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from rapidfuzz import fuzz

from metaharness.errors import BudgetSpent
from metaharness.evaluation import verifiers
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost
from metaharness.proposers.workspace import Workspace, kind_of_candidate
from metaharness.reporter import Reporter
from metaharness.runs import events
from metaharness.runs.records import Candidate, Proposal
from metaharness.runs.run import Run
from metaharness.search import outbox
from metaharness.search.budget import time_limit
from metaharness.search.candidates import evaluate_unfinished
from metaharness.search.iteration import OpenIteration
from metaharness.search.outcome import SearchOutcome
from metaharness.search.progress import SearchProgress
from metaharness.search.settings import SearchPlan
from metaharness.search.validation import Validator
from metaharness.search.workspaces import Workspaces


class Search:
    """A search that goes on from wherever its run's journal ends.

    Call `evaluate_seeds`, and then `ask` and `tell` in turn until it is `finished`. An iteration reaches the journal
    only in `tell`, so one that is interrupted before that starts again. Call `close` at the end.
    """

    def __init__(
        self,
        run: Run,
        evaluator: Evaluator,
        plan: SearchPlan,
        reporter: Reporter,
        proposer_gateway: Gateway | None = None,
    ) -> None:
        self.run = run
        self.evaluator = evaluator
        self.plan = plan
        self.proposer_gateway = proposer_gateway
        self._reporter = reporter
        self._progress = SearchProgress(run, evaluator, plan, proposer_gateway, reporter)
        self._workspaces = Workspaces(run, evaluator, plan, proposer_gateway)
        self._validator = Validator(run, evaluator, plan.view)
        self._open_iterations: dict[int, OpenIteration] = {}  # Those that were asked for and not yet told, by number.

    @property
    def finished(self) -> bool:
        return len(self.run.iterations) >= self.plan.iterations

    async def evaluate_seeds(self) -> None:
        """Evaluate the seeds, and in a resumed run any other candidate that was left unfinished."""
        await evaluate_unfinished(self.run, self.evaluator, self._progress, racing=self.plan.racing)
        if not self.finished:
            self._reporter.note(" ".join(verifiers.describe(await self._broken_verifiers())))

    async def ask(self, proposer_name: str, folder: Path | None = None, *, confined: bool = False) -> Workspace:
        """Return the workspace of the next iteration.

        It is a temporary one inside the run, unless `folder` names a lasting one for someone who works outside the
        sandbox. For that one, `tell` may come from another process, which gets the workspace from `reopen`.
        `confined` promises that the proposer stays in the sandbox, as `Proposer.confined` explains.
        """
        confined = confined and self.evaluator.workers.sandbox.confines
        if folder is None:
            self._progress.begin_turn(proposer_name)
            workspace = await self._workspaces.make_temporary(confined=confined)
        else:
            workspace = await self._workspaces.make_lasting(folder)
            relative_folder = os.path.relpath(folder.resolve(), self.run.path.resolve())
            self.run.record(events.Asked(workspace.iteration, str(folder), relative_folder))
        self._open_iterations[workspace.iteration] = OpenIteration(
            workspace, proposer_name, temporary=folder is None, confined=confined
        )
        return workspace

    def reopen(self, proposer_name: str) -> Workspace:
        """Return the lasting workspace that an earlier `ask` prepared for the next iteration."""
        workspace = self._workspaces.at(self.run.asked[self.run.next_iteration])
        self._open_iterations[workspace.iteration] = OpenIteration(workspace, proposer_name, temporary=False)
        return workspace

    async def validate(self, workspace: Workspace) -> Mapping[str, Proposal]:
        """Check the files in the outbox, and return each as a proposal, by file name. Nothing is recorded yet."""
        return await self._open_iterations[workspace.iteration].validate(self._validator)

    async def tell(self, workspace: Workspace, problem: str = "", *, parent: int | None = None) -> list[Candidate]:
        """Validate what is in the outbox, record it as an iteration, and evaluate it. Return the new candidates.

        `problem` is what went wrong in the proposer's turn. `parent` is the candidate that it set out to improve.
        """
        proposals = await self.validate(workspace)
        if not proposals and not problem:
            problem = f"the proposer wrote no {kind_of_candidate(workspace.folder)} to outbox/"
        iteration = self._open_iterations.pop(workspace.iteration)
        turn = self._describe_turn(iteration, problem, parent)
        outbox.keep_notes(self.run, workspace)
        iteration.close()
        recorded = [replace(proposal, parents=self._parents_of(proposal, parent)) for proposal in proposals.values()]
        self.run.add_candidates(workspace.iteration, recorded, turn)
        outbox.discard_saved(self.run, workspace.iteration)

        candidate_ids = self.run.iterations[workspace.iteration].candidate_ids
        self._progress.end_turn(workspace.iteration)
        await evaluate_unfinished(self.run, self.evaluator, self._progress, racing=self.plan.racing)
        return [self.run.candidates[candidate_id] for candidate_id in candidate_ids]

    async def within_budget(self, work: Callable[[], Awaitable[object]]) -> SearchOutcome:
        """Do some work on this search, such as the whole loop, until it ends or a cap ends it."""
        gateway = self.evaluator.gateway
        cap = None
        try:
            async with gateway.finishing_calls_in_flight(), time_limit(self.plan.hours, self.run.seconds):
                await work()
        except BudgetSpent as error:
            cap = str(error)
            unfinished_ids = [candidate.id for candidate in self.run.unfinished]
            self.run.record(events.Stopped(unfinished_ids, f"the search reached {cap}"))
        return SearchOutcome(
            path=self.run.path,
            candidates=list(self.run.candidates.values()),
            iterations=len(self.run.iterations),
            cap=cap,
            broken_verifiers=await self._broken_verifiers(),
            spent_by=gateway.meter.by_role(),
            priced=gateway.meter.priced,
        )

    def close(self) -> None:
        """Clear up after any iteration that was asked for and never told."""
        while self._open_iterations:
            _, iteration = self._open_iterations.popitem()
            iteration.close()

    def _parents_of(self, proposal: Proposal, declared: int | None) -> list[int]:
        """Return the declared parent, or else the earlier candidate whose code is most alike."""
        if declared is not None:
            return [declared]
        if proposal.parents and set(proposal.parents) <= self.run.candidates.keys():
            return list(proposal.parents)
        lines = proposal.files.source.splitlines()

        def likeness(candidate_id: int) -> float:
            return fuzz.ratio(lines, self.run.files[candidate_id].source.splitlines())

        earlier = [candidate.id for candidate in self.run.candidates.values() if candidate.accepted]
        return [max(earlier, key=likeness)] if earlier else []

    def _describe_turn(self, iteration: OpenIteration, problem: str, parent: int | None) -> events.ProposerTurn:
        if self.plan.rival:  # A rival runs no program here, and its calls do not belong to one iteration.
            return events.ProposerTurn(proposer=iteration.proposer_name, problem=problem, parent=parent)
        workspace = iteration.workspace
        return events.ProposerTurn(
            proposer=iteration.proposer_name,
            confined=iteration.confined,
            problem=problem,
            cost=asdict(self.evaluator.gateway.meter.by_payer().get(workspace.payer, Cost())),
            files_read=sorted(set(workspace.files_read)),
            parent=parent,
        )

    async def _broken_verifiers(self) -> dict[str, str]:
        folders = [self.run.experience.folder(candidate) for candidate in self.run.candidates.values()]
        return await verifiers.find_broken(self.evaluator, "search", folders, self.run.private, self._reporter)
