"""Finds the harness that a setting such as `seeds` or `test.also` names."""

from pathlib import Path

from metaharness import source
from metaharness.apps.application import Application
from metaharness.apps.changes import read_candidate
from metaharness.apps.settings import ORIGINAL
from metaharness.errors import UserError
from metaharness.runs.harness_files import AppChange, HarnessFiles
from metaharness.runs.records import Proposal
from metaharness.search.outbox import candidate_name
from metaharness.tasks.base import HARBOR_PREFIX, Task


def load_harness(name: str, task: Task, application: Application | None = None) -> Proposal:
    """Return one of the task's shipped harnesses by its name, or one of the user's by its path."""
    if application:
        return _load_change(name, application)
    path = Path(name).expanduser()
    is_path = path.suffix == ".py" or len(path.parts) != 1
    if is_path:
        return _read_harness(path)
    code = task.seed(name)
    if name.startswith(HARBOR_PREFIX):
        return Proposal(name.replace(":", "-"), HarnessFiles(code), origin=name)
    return Proposal(name, HarnessFiles(code), origin="shipped", hypothesis=source.hypothesis(code))


def _load_change(name: str, application: Application) -> Proposal:
    """Return the original, or the candidate in a folder that is laid out like one in an outbox."""
    if name == ORIGINAL:
        return Proposal(ORIGINAL, AppChange(""), origin="file", hypothesis="The application as it was.")
    folder = Path(name).expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"{name} is no candidate of an application: write {ORIGINAL}, or a folder of changed files.")
    try:
        candidate = read_candidate(folder, application.original, application.editable)
    except source.InvalidSource as error:
        raise UserError(f"{name} is not a valid candidate: {error}.") from error
    return Proposal(candidate_name(folder), candidate.change, origin="file", hypothesis=candidate.hypothesis)


def _read_harness(path: Path) -> Proposal:
    try:
        with path.open("rb") as file:
            code = source.decode(file.read(source.MAX_BYTES + 1))
        return Proposal(candidate_name(path), HarnessFiles(code), origin="file", hypothesis=source.hypothesis(code))
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}): correct the path.") from error
    except source.InvalidSource as error:
        raise UserError(f"{path} is not a harness ({error}): mend it; docs/harness.md has the contract.") from error
