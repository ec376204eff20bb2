"""An iteration between its `ask` and its `tell`."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from metaharness import source
from metaharness.apps.application import Application
from metaharness.apps.changes import read_candidate
from metaharness.proposers.workspace import Workspace, candidates_in_outbox
from metaharness.runs.harness_files import AppChange, HarnessFiles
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
    asked_folder: str = ""  # The folder as `ask` recorded it, if it is the user's.
    _began_at: float = field(default_factory=time.monotonic)
    _proposals: dict[str, Proposal] = field(default_factory=dict)  # By file name.

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began_at, 3)

    async def validate(self, validator: Validator) -> Mapping[str, Proposal]:
        """Validate the outbox, and return every proposal so far, by file name.

        This may be called again, as after a repair. A file that was accepted stays as it was then, and one that was
        refused is checked again only if it has changed.
        """
        wanted = self.workspace.candidates
        for file in candidates_in_outbox(self.workspace.folder)[: wanted + _MAX_SURPLUS_FILES]:
            proposal = self._read(file, validator.application)
            earlier = self._proposals.get(file.name)
            is_unchanged = earlier and proposal.files.source and earlier.files == proposal.files
            if is_unchanged or (earlier and earlier.accepted):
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

    def _read(self, file: Path, application: Application | None) -> Proposal:
        name = outbox.candidate_name(file)
        if application:
            return self._read_change(name, file, application)
        try:
            return Proposal(name, HarnessFiles(outbox.read_file(file)), self.proposer_name)
        except source.InvalidSource as error:
            return Proposal(name, HarnessFiles(""), self.proposer_name, status="invalid", reason=str(error))

    def _read_change(self, name: str, folder: Path, application: Application) -> Proposal:
        try:
            read = read_candidate(folder, application.original, application.editable)
        except (source.InvalidSource, OSError) as error:
            return Proposal(name, AppChange(""), self.proposer_name, status="invalid", reason=str(error))
        parents = [] if read.parent is None else [read.parent]
        return Proposal(name, read.change, self.proposer_name, read.hypothesis, parents=parents)
