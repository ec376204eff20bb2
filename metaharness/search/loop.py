"""The search loop."""

import asyncio
import copy
from collections.abc import Sequence
from dataclasses import replace

from metaharness.concurrency import run_concurrently
from metaharness.errors import BudgetSpent
from metaharness.proposers.base import Proposer
from metaharness.proposers.workspace import Workspace, candidates_in_outbox
from metaharness.search import outbox
from metaharness.search.search import Search


async def optimise(search: Search, proposers: Sequence[Proposer]) -> None:
    """Algorithm 1 of the paper. No rule chooses a parent: the proposer sees every earlier candidate, and decides.

    Usually there is one proposer. If there are several, they take turns.
    """
    await search.evaluate_seeds()
    if search.plan.proposers > 1:
        await _iterate_side_by_side(search, proposers)
        return
    while not search.finished:
        await _iterate_once(search, proposers)


async def _iterate_once(search: Search, proposers: Sequence[Proposer]) -> None:
    proposer = proposers[(search.next_iteration - 1) % len(proposers)]
    workspace = await search.ask(proposer.name, confined=proposer.confined)  # Skill, experience, empty outbox.
    problem = await take_turn(proposer, workspace, search)
    await search.tell(workspace, problem)  # Validate, record and evaluate.


async def _iterate_side_by_side(search: Search, proposers: Sequence[Proposer]) -> None:
    """Run several loops at once. When one meets a cap, the others end their turns, since those are paid for."""
    caps: list[BudgetSpent] = []
    iterations_under_way = 0
    iteration_ended = asyncio.Condition()

    def may_decide() -> bool:
        """A search that has stalled goes on if an iteration under way ends the stall, so a loop waits for those."""
        return not search.finished or iterations_under_way == 0

    async def iterate() -> None:
        nonlocal iterations_under_way
        own_proposers = [copy.copy(proposer) for proposer in proposers]  # An agent keeps state.
        while True:
            async with iteration_ended:
                await iteration_ended.wait_for(may_decide)
            if caps or search.finished:
                return
            iterations_under_way += 1
            try:
                await _iterate_once(search, own_proposers)
            except BudgetSpent as cap:
                caps.append(cap)
            iterations_under_way -= 1
            async with iteration_ended:
                iteration_ended.notify_all()

    await run_concurrently(iterate() for _ in range(search.plan.proposers))
    if caps:
        raise caps[0]


async def take_turn(proposer: Proposer, workspace: Workspace, search: Search) -> str:
    """Have a proposer fill the outbox, and an agent repair it once if need be. Return what went wrong, or ""."""
    if outbox.restore_saved(search.run, workspace):
        await _validate_or_save(workspace, search)
        return ""  # This turn was paid for before the search was interrupted.

    problem = await _propose(proposer, workspace, search)
    if not proposer.is_agent:
        return problem
    errors = await _validate_or_save(workspace, search)
    if errors:
        (workspace.folder / "ERRORS.md").write_text(errors, "utf-8", "replace")
        workspace.transcript.add("repair", text=errors)
        problem = await _propose(proposer, replace(workspace, repair=True), search)
        await _validate_or_save(workspace, search)
    return problem


async def _propose(proposer: Proposer, workspace: Workspace, search: Search) -> str:
    try:
        async with search.tools.serving(workspace):
            return await proposer.propose(workspace)
    except BudgetSpent as cap:
        if not candidates_in_outbox(workspace.folder):
            raise
        return f"the proposer was stopped at {cap}"  # What it has written is paid for, so that is kept.


async def _validate_or_save(workspace: Workspace, search: Search) -> str:
    """Validate an agent's outbox, and return the errors that it should repair, or "".

    The outbox is saved first, so that a search that is interrupted or killed need not pay for the turn again.
    """
    workspace.transcript.flush()
    outbox.save(search.run, workspace)
    proposals = await search.validate(workspace)
    accepted = [proposal for proposal in proposals.values() if proposal.accepted]
    if len(accepted) >= workspace.candidates:
        return ""
    return "\n".join(
        f"## outbox/{file_name}: {proposal.status}\n\n{proposal.reason}\n"
        for file_name, proposal in proposals.items()
        if not proposal.accepted
    )
