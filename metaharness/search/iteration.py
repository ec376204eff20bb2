"""An iteration between its `ask` and its `tell`."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from metaharness import source
from metaharness.proposers.workspace import Workspace
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Proposal
from metaharness.search import outbox
from metaharness.search.validation import Validator

_MAX_SURPLUS_FILES = 50  # Files beyond those that were asked for are still recorded, as invalid, up to this many.


@dataclass
class OpenIteration:
    workspace: Workspace
    proposer_name: str
    temporary: bool  # Whether the workspace is inside the run and is removed at the end, or is the user's.
    confined: bool = False  # Whether the proposer is kept in the sandbox.
    _proposals: dict[str, Proposal] = field(default_factory=dict)  # By file name.

    async def validate(self, validator: Validator) -> Mapping[str, Proposal]:
        """Validate the outbox, and return every proposal so far, by file name.

        This may be called again, as after a repair. A file that was accepted stays as it was then, and one that was
        refused is checked again only if it has changed.
        """
        wanted = self.workspace.candidates
        for file in outbox.candidate_files(self.workspace.outbox)[: wanted + _MAX_SURPLUS_FILES]:
            proposal = self._read(file)
            earlier = self._proposals.get(file.name)
            if earlier and (earlier.accepted or earlier.files == proposal.files):
                continue
            if proposal.accepted:  # So far this means only that the file could be read.
                siblings = [sibling for sibling in self._proposals.values() if sibling.accepted]
                proposal = await validator.validate(proposal, siblings, wanted)
            self._proposals[file.name] = proposal
        return self._proposals

    def close(self) -> None:
        self.workspace.transcript.close()
        if self.temporary:
            shutil.rmtree(self.workspace.folder, ignore_errors=True)

    def _read(self, file: Path) -> Proposal:
        name = outbox.candidate_name(file)
        try:
            return Proposal(name, HarnessFiles(outbox.read_file(file)), self.proposer_name)
        except source.InvalidSource as error:
            return Proposal(name, HarnessFiles(""), self.proposer_name, status="invalid", reason=str(error))
