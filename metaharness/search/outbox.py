"""Reads what a proposer has left in its outbox, trusting none of it."""

import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from metaharness import source
from metaharness.proposers.workspace import Workspace
from metaharness.runs.history import History

_NOTES = "notes.md"


def candidate_name(file: Path) -> str:
    """Return a name that is safe as part of a folder's name."""
    return re.sub(r"[^\w.-]+", "-", file.name.removesuffix(".py"))[:60]


def read_file(path: Path) -> str:
    """Return the text of a file in an outbox, or raise `InvalidSource`."""
    return source.decode(read_bytes(path, source.MAX_BYTES + 1))


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Return the start of a file that a proposer has written, or raise `InvalidSource`.

    No link is followed, since the host can read what the proposer must not. No pipe is waited on.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise source.InvalidSource("it is not a regular, readable file") from error
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise source.InvalidSource("it is not a regular, readable file")
    with open(descriptor, "rb") as file:
        return file.read(max_bytes)


def keep_notes(run: History, workspace: Workspace) -> None:
    """Copy the proposer's notes, if it wrote any, into the experience."""
    try:
        notes = read_file(workspace.outbox / _NOTES)
    except source.InvalidSource:
        return
    folder = run.iteration_folder(workspace.iteration)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _NOTES).write_text(notes, "utf-8", "replace")


def saved_path(run: History, iteration: int) -> Path:
    """Return where an outbox is kept between the end of its turn and its record in the journal."""
    return run.private / "unvalidated" / f"{iteration:02}"


def save(run: History, workspace: Workspace) -> None:
    """Copy an outbox into the run. Only a whole copy gets the name that a resumed search looks for."""
    destination = saved_path(run, workspace.iteration)
    draft = destination.with_suffix(".part")
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):  # If it cannot be saved, that costs only another turn after a crash.
        shutil.copytree(workspace.outbox, draft, symlinks=True, copy_function=_copy_regular_file)
        discard_saved(run, workspace.iteration)
        draft.rename(destination)


def restore_saved(run: History, workspace: Workspace) -> bool:
    """Fill the outbox from the one that was saved for its iteration. Return False if none was."""
    saved = saved_path(run, workspace.iteration)
    if not saved.is_dir():
        return False
    shutil.copytree(saved, workspace.outbox, symlinks=True, copy_function=_copy_regular_file, dirs_exist_ok=True)
    return True


def _copy_regular_file(original: str, copy: str) -> None:
    if os.path.isfile(original):
        shutil.copyfile(original, copy)
    else:
        os.mkfifo(copy)  # It is then refused, like anything else that is not a file.


def discard_saved(run: History, iteration: int) -> None:
    shutil.rmtree(saved_path(run, iteration), ignore_errors=True)
