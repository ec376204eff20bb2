"""Finds the harness that a setting such as `seeds` or `test.also` names."""

from pathlib import Path

from metaharness import source
from metaharness.errors import UserError
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Proposal
from metaharness.search.outbox import candidate_name
from metaharness.tasks.base import HARBOR_PREFIX, Task


def load_harness(name: str, task: Task) -> Proposal:
    """Return one of the task's shipped harnesses by its name, or one of the user's by its path."""
    path = Path(name).expanduser()
    is_path = path.suffix == ".py" or len(path.parts) != 1
    if is_path:
        return _read_harness(path)
    code = task.seed(name)
    if name.startswith(HARBOR_PREFIX):
        return Proposal(name.replace(":", "-"), HarnessFiles(code), origin=name)
    return Proposal(name, HarnessFiles(code), origin="shipped", hypothesis=source.hypothesis(code))


def _read_harness(path: Path) -> Proposal:
    try:
        with path.open("rb") as file:
            code = source.decode(file.read(source.MAX_BYTES + 1))
        return Proposal(candidate_name(path), HarnessFiles(code), origin="file", hypothesis=source.hypothesis(code))
    except OSError as error:
        raise UserError(f"Cannot read {path} ({error.strerror}): correct the path.") from error
    except source.InvalidSource as error:
        raise UserError(f"{path} is not a harness ({error}): mend it; docs/harness.md has the contract.") from error
