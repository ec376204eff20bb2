"""`Search`, whose `ask` and `tell` are the only way in which proposals join a run."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Protocol

from metaharness.errors import BudgetSpent
from metaharness.evaluation import verifiers
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost
from metaharness.proposers.workspace import Workspace, kind_of_candidate
from metaharness.reporter import Reporter
from metaharness.runs import events, lineage
from metaharness.runs.history import OpenAsk
from metaharness.runs.records import Candidate, ExampleKey, Proposal
from metaharness.runs.run import Run
from metaharness.search import outbox
from metaharness.search.budget import examples_committed, examples_evaluated, has_stalled, time_limit
from metaharness.search.candidates import evaluate_candidates, evaluate_in_part
from metaharness.search.iteration import OpenIteration
from metaharness.search.outcome import SearchOutcome
from metaharness.search.progress import SearchProgress
from metaharness.search.settings import SearchPlan
from metaharness.search.tools import ProposerTools
from metaharness.search.validation import Validator
from metaharness.search.workspaces import TurnPlan, Workspaces


class LeadChecker(Protocol):
    async def check_lead(self) -> None:
        """If a candidate has taken the lead, record whether that holds on examples that no proposer sees."""


class Search:
    """A search that goes on from wherever its run's journal ends.

    Call `evaluate_seeds`, and then `ask` and `tell` until it is `finished`. Several iterations may be open at once.
    One reaches the journal only in `tell`, so one that is interrupted before that starts again.
    Call `close` at the end.
    """

    def __init__(
        self,
        run: Run,
        evaluator: Evaluator,
        plan: SearchPlan,
        reporter: Reporter,
        proposer_gateway: Gateway | None = None,
        ladder: LeadChecker | None = None,
    ) -> None:
        self.run = run
        self.evaluator = evaluator
        self.plan = plan
        self.proposer_gateway = proposer_gateway
        self.tools = ProposerTools(run, evaluator, plan)
        self._reporter = reporter
        self._ladder = ladder
        self._progress = SearchProgress(run, evaluator, plan, proposer_gateway, reporter)
        self._workspaces = Workspaces(run, evaluator, plan, proposer_gateway, checks_leads=ladder is not None)
        self._validator = Validator(run, evaluator, plan.view)
        self._turns: dict[int, TurnPlan] = {}  # Those that were asked for and not yet told, by iteration.
        self._open_iterations: dict[int, OpenIteration] = {}  # Those of them whose workspace is ready.
        self._new_iterations: list[int] = []  # The iterations that this object has recorded.

    @property
    def finished(self) -> bool:
        """Whether no more iterations are to be asked for."""
        return self._is_out_of_iterations or self.is_out_of_examples or has_stalled(self.run, self.plan.patience)

    @property
    def is_out_of_examples(self) -> bool:
        """Whether `budget.examples` has no room for one more iteration, beside those that are under way."""
        return not self.has_room_for(iterations=len(self._turns) + 1)

    @property
    def next_iteration(self) -> int:
        """The lowest number that is free. After a crash, a higher one may be recorded already."""
        taken = {*self.run.iterations, *self._turns}
        return min(set(range(1, len(taken) + 2)) - taken)

    def has_room_for(self, *, iterations: int) -> bool:
        """Return whether all candidates of so many more iterations could be evaluated within `budget.examples`."""
        if self.plan.examples is None:
            return True
        search_size = len(self.evaluator.examples("search"))
        examples_to_come = iterations * self.plan.candidates * search_size
        return examples_committed(self.run, search_size) + examples_to_come <= self.plan.examples

    async def evaluate_seeds(self) -> None:
        """Evaluate the seeds, and in a resumed run any other candidate that was left unfinished."""
        await self._evaluate(self.run.unfinished)
        if not self.finished:
            self._reporter.note(" ".join(verifiers.describe(await self._broken_verifiers())))

    async def ask(self, proposer_name: str, folder: Path | None = None, *, confined: bool = False) -> Workspace:
        """Return the workspace of the next iteration.

        It is a temporary one inside the run, unless `folder` names a lasting one for someone who works outside the
        sandbox. For that one, `tell` may come from another process, which gets the workspace from `reopen`.
        `confined` promises that the proposer stays in the sandbox, as `Proposer.confined` explains.
        """
        confined = confined and self.evaluator.workers.sandbox.confines
        turn = self._begin_turn(is_lasting=folder is not None)
        if folder is None:
            self._progress.begin_turn(proposer_name, turn.iteration)
            workspace = await self._workspaces.make_temporary(turn, confined=confined)
        else:
            workspace = await self._workspaces.make_lasting(turn, folder)
            relative_folder = os.path.relpath(folder.resolve(), self.run.path.resolve())
            self.run.record(events.Asked(turn.iteration, str(folder), relative_folder, turn.start))
        self._open_iterations[turn.iteration] = OpenIteration(
            workspace, proposer_name, temporary=folder is None, confined=confined, asked_folder=str(folder or "")
        )
        return workspace

    def reopen(self, proposer_name: str, asked: OpenAsk) -> Workspace:
        """Return a lasting workspace that an earlier `ask` prepared. It becomes the next iteration."""
        turn = TurnPlan(self.next_iteration)
        self._turns[turn.iteration] = turn
        workspace = self._workspaces.at(asked.folder, turn.iteration)
        self._open_iterations[turn.iteration] = OpenIteration(
            workspace, proposer_name, temporary=False, asked_folder=asked.asked_folder
        )
        return workspace

    async def validate(self, workspace: Workspace) -> Mapping[str, Proposal]:
        """Check the files in the outbox, and return each as a proposal, by file name. Nothing is recorded yet."""
        return await self._open_iterations[workspace.iteration].validate(self._validator)

    async def tell(self, workspace: Workspace, problem: str = "", *, parent: int | None = None) -> list[Candidate]:
        """Validate what is in the outbox, record it as an iteration, and evaluate it. Return the new candidates.

        `problem` is what went wrong in the proposer's turn. `parent` is the candidate that it set out to improve.
        """
        candidates = await self.record(workspace, problem, parent=parent)
        await self._evaluate([candidate for candidate in candidates if candidate.accepted])
        return [self.run.candidates[candidate.id] for candidate in candidates]

    async def record(self, workspace: Workspace, problem: str = "", *, parent: int | None = None) -> list[Candidate]:
        """Do what `tell` does, but leave the evaluation to the caller."""
        number = workspace.iteration
        proposals = await self.validate(workspace)
        if not proposals and not problem:
            problem = f"the proposer wrote no {kind_of_candidate(workspace.folder)} to outbox/"
        iteration = self._open_iterations.pop(number)
        turn = self._describe_turn(iteration, problem, parent)
        outbox.keep_notes(self.run, workspace)
        iteration.close()
        # Another turn may have handed in the same code since this one was validated.
        recorded = [self._validator.marked_if_duplicate(proposal) for proposal in proposals.values()]
        recorded = [replace(proposal, parents=self._parents_of(proposal, parent)) for proposal in recorded]
        self.run.add_candidates(number, recorded, turn)
        del self._turns[number]
        self._new_iterations.append(number)
        outbox.discard_saved(self.run, number)

        candidate_ids = self.run.iterations[number].candidate_ids
        self._progress.end_turn(number)
        return [self.run.candidates[candidate_id] for candidate_id in candidate_ids]

    async def evaluate_on(self, candidate: Candidate, examples: Sequence[ExampleKey]) -> Candidate:
        """Score a candidate on some search examples, and return it as it then stands. On all, it becomes complete."""
        if set(examples) == set(self.evaluator.examples("search")):
            await self._evaluate([candidate])
        else:
            await evaluate_in_part(candidate, examples, self.run, self.evaluator, self._progress)
        return self.run.candidates[candidate.id]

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
            iteration_numbers=list(self.run.iterations),
            new_iterations=self._new_iterations,
            cap=cap,
            stalled_for=self.plan.patience if has_stalled(self.run, self.plan.patience) else None,
            examples_evaluated=examples_evaluated(self.run),
            out_of_examples=self.is_out_of_examples,
            broken_verifiers=await self._broken_verifiers(),
            spent_by=gateway.meter.by_role(),
            priced=gateway.meter.priced,
        )

    def close(self) -> None:
        """Clear up after any iteration that was asked for and never told."""
        self._turns.clear()
        while self._open_iterations:
            _, iteration = self._open_iterations.popitem()
            iteration.close()

    @property
    def _is_out_of_iterations(self) -> bool:
        return len(self.run.iterations) + len(self._turns) >= self.plan.iterations

    def _begin_turn(self, *, is_lasting: bool) -> TurnPlan:
        """Take the next number. If other proposers may be at work, suggest a start that none of them has."""
        starts_of_others = [turn.start for turn in self._turns.values()]
        if is_lasting:
            starts_of_others += [asked.start for asked in self.run.open_asks]
        turn = TurnPlan(self.next_iteration)
        if self.plan.proposers > 1 or starts_of_others:
            taken = [start for start in starts_of_others if start is not None]
            turn = TurnPlan(turn.iteration, lineage.suggest_start(list(self.run.candidates.values()), taken), taken)
        self._turns[turn.iteration] = turn
        return turn

    async def _evaluate(self, candidates: Sequence[Candidate]) -> None:
        await evaluate_candidates(candidates, self.run, self.evaluator, self._progress, self.plan)
        if self._ladder and self.evaluator.gateway.may_call_model:
            await self._ladder.check_lead()

    def _parents_of(self, proposal: Proposal, set_out_from: int | None) -> list[int]:
        """Return the declared parents, or else the earlier candidate whose code is most alike."""
        if set_out_from is not None:
            return [set_out_from]
        earlier = list(self.run.candidates.values())
        checked_out = [parent for parent in proposal.parents if parent in self.run.candidates]
        declared = lineage.declared_parents(proposal.hypothesis, earlier) or checked_out
        sources = {candidate.id: self.run.files[candidate.id].source for candidate in earlier if candidate.accepted}
        return declared or lineage.most_alike(proposal.files.source, sources)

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
            asked_folder=iteration.asked_folder or None,
            seconds=iteration.seconds if self.plan.proposers > 1 else None,
        )

    async def _broken_verifiers(self) -> dict[str, str]:
        folders = [self.run.experience.folder(candidate) for candidate in self.run.candidates.values()]
        return await verifiers.find_broken(self.evaluator, "search", folders, self.run.private, self._reporter)
