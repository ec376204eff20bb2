"""The search loop."""

from collections.abc import Sequence
from dataclasses import replace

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
    while not search.finished:
        proposer = proposers[len(search.run.iterations) % len(proposers)]
        workspace = await search.ask(proposer.name, confined=proposer.confined)  # Skill, experience, empty outbox.
        problem = await take_turn(proposer, workspace, search)
        await search.tell(workspace, problem)  # Validate, record and evaluate.


async def take_turn(proposer: Proposer, workspace: Workspace, search: Search) -> str:
    """Have a proposer fill the outbox, and an agent repair it once if need be. Return what went wrong, or ""."""
    if outbox.restore_saved(search.run, workspace):
        await _validate_or_save(workspace, search)
        return ""  # This turn was paid for before the search was interrupted.

    problem = await _propose(proposer, workspace)
    if not proposer.is_agent:
        return problem
    errors = await _validate_or_save(workspace, search)
    if errors:
        (workspace.folder / "ERRORS.md").write_text(errors, "utf-8", "replace")
        workspace.transcript.add("repair", text=errors)
        problem = await _propose(proposer, replace(workspace, repair=True))
        await _validate_or_save(workspace, search)
    return problem


async def _propose(proposer: Proposer, workspace: Workspace) -> str:
    try:
        return await proposer.propose(workspace)
    except BudgetSpent as cap:
        if not candidates_in_outbox(workspace.folder):
            raise
        return f"the proposer was stopped at {cap}"  # What it has written is paid for, so that is kept.


async def _validate_or_save(workspace: Workspace, search: Search) -> str:
    """Validate an agent's outbox, and return the errors that it should repair, or "".

    If validation is interrupted, the outbox is saved, so that a resumed search need not pay for the turn again.
    """
    try:
        proposals = await search.validate(workspace)
    except BaseException:
        outbox.save(search.run, workspace)
        raise
    accepted = [proposal for proposal in proposals.values() if proposal.accepted]
    if len(accepted) >= workspace.candidates:
        return ""
    return "\n".join(
        f"## outbox/{file_name}: {proposal.status}\n\n{proposal.reason}\n"
        for file_name, proposal in proposals.items()
        if not proposal.accepted
    )
