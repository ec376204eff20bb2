"""The checks that a proposal has to pass before it is evaluated."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from metaharness import source
from metaharness.apps.application import Application
from metaharness.apps.pool import app_workers_of
from metaharness.errors import BudgetSpent
from metaharness.evaluation import dry_run
from metaharness.evaluation.evaluator import Evaluator
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.history import History
from metaharness.runs.records import Proposal
from metaharness.runs.views import View
from metaharness.search.audit import Audit
from metaharness.search.withholding import without_examples


@dataclass(frozen=True)
class Validator:
    run: History
    evaluator: Evaluator
    view: View
    # Runs a candidate, and returns its error if it cannot work.
    find_fault: Callable[[Evaluator, HarnessFiles], Awaitable[str | None]] = dry_run.find_fault

    @property
    def application(self) -> Application | None:
        workers = app_workers_of(self.evaluator)
        return workers.application if workers else None

    async def validate(self, proposal: Proposal, siblings: Sequence[Proposal], max_candidates: int) -> Proposal:
        """Return the proposal with its hypothesis and flags, and, if it is refused, with a status and a reason.

        `siblings` are the proposals of the same iteration that have been accepted. The cheapest checks come first.
        """
        app_workers = app_workers_of(self.evaluator)
        if app_workers is None:
            try:
                proposal = replace(proposal, hypothesis=source.hypothesis(proposal.files.source))
            except source.InvalidSource as error:
                return _invalid(proposal, str(error))

        proposal = self.marked_if_duplicate(proposal, siblings)
        if not proposal.accepted:
            return proposal
        if len(siblings) >= max_candidates:
            return _invalid(proposal, f"beyond the {max_candidates} that budget.candidates allows")

        findings = Audit(self.evaluator.datasets, self._original_texts_of(proposal)).check(proposal.files)
        proposal = replace(proposal, flags=findings.flags)
        if findings.refusal:
            return _invalid(proposal, findings.refusal)

        if app_workers:
            check_output = await app_workers.run_check(proposal.files, self.evaluator.limits)
            if check_output:
                return _invalid(proposal, f"it fails app.check:\n{check_output}")

        try:
            fault = await self.find_fault(self.evaluator, proposal.files)
        except BudgetSpent:
            return proposal  # It is recorded as pending, and waits for a larger budget.
        if fault is None:
            return proposal
        return _invalid(proposal, fault if self.view == "full" else without_examples(fault, proposal.files))

    def marked_if_duplicate(self, proposal: Proposal, siblings: Sequence[Proposal] = ()) -> Proposal:
        original = self._name_of_same_code(proposal, siblings) if proposal.accepted else None
        return replace(proposal, status="duplicate", reason=f"the same code as {original}") if original else proposal

    def _original_texts_of(self, proposal: Proposal) -> list[str]:
        """What the user's own files held already is no sign of leakage."""
        if self.application is None:
            return []
        return [self.application.original.text_of(path) or "" for path in proposal.files.others]

    def _name_of_same_code(self, proposal: Proposal, siblings: Sequence[Proposal]) -> str | None:
        fingerprint = proposal.files.fingerprint()
        for candidate in self.run.candidates.values():
            if candidate.accepted and self.run.files[candidate.id].fingerprint() == fingerprint:
                return candidate.label
        for sibling in siblings:
            if sibling.files.fingerprint() == fingerprint:
                return sibling.name
        return None


def _invalid(proposal: Proposal, reason: str) -> Proposal:
    return replace(proposal, status="invalid", reason=reason)
