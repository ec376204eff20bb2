"""Finds run folders, and tells them from other folders."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from metaharness.errors import UserError
from metaharness.runs import asked_folders
from metaharness.runs.experience import Experience

FORMAT = 2
RUNS = Path("runs")
SMOKE_TESTS = RUNS / "smoke-tests"
_LATEST = RUNS / "LATEST"  # Holds the path of the run that was started last.

# What a folder may hold although no run has started in it, because the start was refused or killed.
_LEFTOVERS = (
    ".lock",
    ".run.json.part",
    "lost+found",
    "private/calls.sqlite",
    "private/caps.json",
    "private/replies.sqlite",
    "private/decontamination.json",
)


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file()


def read_header(path: Path) -> dict[str, Any]:
    """Return a run's `run.json`, or raise `UserError` if it is damaged or of a later format."""
    try:
        header: dict[str, Any] = json.loads((path / "run.json").read_bytes())
        is_newer = header["format"] > FORMAT
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path / 'run.json'} is damaged: restore it, or start another run.") from error
    if is_newer:
        raise UserError(f"{path} was written by a newer metaharness (format {header['format']}): upgrade to open it.")
    return header


def find_run(name: str | Path | None) -> Path:
    """Return the run at a path, or with a name under `runs/`. With no name, return the latest that started here."""
    paths = _latest_first() if name is None else [Path(name).expanduser(), RUNS / name]
    asked_from = asked_folders.origin_of(paths[0]) if name else None
    if asked_from:  # A folder that `ask` has prepared stands for its run.
        paths.append(asked_from.run)
    for path in paths:
        if is_run(path):
            read_header(path)  # Refuses a run that cannot be opened.
            return path
    where = f"at {name}" if name else "here"
    raise UserError(f"There is no run {where}: name its folder, or start one with `metaharness search`.")


def _latest_first() -> list[Path]:
    journals = sorted(RUNS.glob("*/journal.jsonl"), key=os.path.getmtime, reverse=True)
    paths = [journal.parent for journal in journals]
    if _LATEST.exists():
        paths.insert(0, Path(os.fsdecode(_LATEST.read_bytes())))
    return paths


def path_for(name: str) -> Path:
    """Return the folder in which `search run=NAME` works: that path, unless only `runs/` has a run of that name."""
    path = Path(name).expanduser()
    if not path.exists() and is_run(RUNS / name):
        return RUNS / name
    return path


def is_unused(path: Path) -> bool:
    """Return whether a folder is empty, but for what a start that was refused or killed leaves behind."""
    if not path.is_dir():
        return False
    names = (str(entry.relative_to(path)) for entry in path.rglob("*"))
    return all(name == "private" or name.startswith(_LEFTOVERS) for name in names)


@contextmanager
def removed_if_unused(path: Path) -> Iterator[None]:
    """Remove a newly made folder at the end of the block, if nothing worth keeping was written to it."""
    try:
        yield
    finally:
        if is_unused(path):
            shutil.rmtree(path, ignore_errors=True)


def check_free(folder: Path) -> None:
    """Raise `UserError` unless the folder that `to=` names is new or empty."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in use: give to= a new or empty folder.")


def find_workspace() -> Path | None:
    """Return the proposer's folder that this command is run in, if any."""
    in_sandbox = os.environ.get("METAHARNESS_EXPERIENCE")
    if in_sandbox:
        return Path(in_sandbox).parent
    for folder in (Path(), *Path.cwd().parents):
        if (folder / "SKILL.md").exists() and (folder / "experience/index.jsonl").exists():
            return folder
    return None


def find_experience(run_name: str | None) -> Experience:
    """Return the experience of a run. In a proposer's folder, with no run named, return the proposer's own copy."""
    workspace = find_workspace() if run_name is None else None
    return Experience((workspace or find_run(run_name)) / "experience")


def mark_latest(path: Path) -> None:
    """Make this the run that commands use when none is named."""
    if path.absolute().parent == SMOKE_TESTS.absolute():
        return  # After a smoke test, `test` is still meant for the real search.
    with suppress(OSError):  # The current folder may be read-only, and the mark is only a convenience.
        RUNS.mkdir(exist_ok=True)
        _LATEST.write_bytes(os.fsencode(path))
