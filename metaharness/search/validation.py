"""The checks that a proposal has to pass before it is evaluated."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from metaharness import source
from metaharness.apps.application import Application
from metaharness.apps.pool import app_workers_of
from metaharness.errors import BudgetSpent
from metaharness.evaluation.dry_run import find_fault
from metaharness.evaluation.evaluator import Evaluator
from metaharness.runs.history import History
from metaharness.runs.records import Proposal
from metaharness.runs.views import View
from metaharness.search.audit import Audit

# In a traceback: the line that names a file, and the lines of code under it.
_FRAME = re.compile(r'^  File ".*\n(?:    .*\n)*', re.MULTILINE)
# In a traceback: the name of the exception, which comes right after the last line of code.
_EXCEPTION_NAME = re.compile(r"^    .*\n([\w.]+)(?::|$)", re.MULTILINE)


@dataclass(frozen=True)
class Validator:
    run: History
    evaluator: Evaluator
    view: View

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

        original = self._name_of_same_code(proposal, siblings)
        if original:
            return replace(proposal, status="duplicate", reason=f"the same code as {original}")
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
            fault = await find_fault(self.evaluator, proposal.files)
        except BudgetSpent:
            return proposal  # It is recorded as pending, and waits for a larger budget.
        if fault is None:
            return proposal
        return _invalid(proposal, fault if self.view == "full" else _without_its_message(fault))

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


def _without_its_message(fault: str) -> str:
    """Return a traceback's frames and the name of its exception. The message may quote what the view withholds."""
    frames = _FRAME.findall(fault)
    if not frames:  # It is no traceback but a message of the host's, such as that a cap was passed.
        return fault.partition("\n")[0][:200]
    exception_name = _EXCEPTION_NAME.search(fault)
    return "".join(frames) + (exception_name[1] if exception_name else "")
