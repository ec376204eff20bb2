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
    if search.plan.proposers == 1:
        await _iterate(search, proposers)
    else:
        await _iterate_side_by_side(search, proposers)


async def _iterate(search: Search, proposers: Sequence[Proposer], stop: asyncio.Event | None = None) -> None:
    while not search.finished and not (stop and stop.is_set()):
        proposer = proposers[(search.next_iteration - 1) % len(proposers)]
        workspace = await search.ask(proposer.name, confined=proposer.confined)  # Skill, experience, empty outbox.
        problem = await take_turn(proposer, workspace, search)
        await search.tell(workspace, problem)  # Validate, record and evaluate.


async def _iterate_side_by_side(search: Search, proposers: Sequence[Proposer]) -> None:
    """Run several loops at once. When one meets a cap, the others end their turns, since those are paid for."""
    stop = asyncio.Event()
    caps = []

    async def iterate_until_a_cap() -> None:
        try:
            await _iterate(search, [copy.copy(proposer) for proposer in proposers], stop)  # An agent keeps state.
        except BudgetSpent as cap:
            caps.append(cap)
            stop.set()

    await run_concurrently(iterate_until_a_cap() for _ in range(search.plan.proposers))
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
