"""Copies as much of `experience/` as a proposer may see."""

import os
import shutil
from pathlib import Path
from typing import Literal

from metaharness.runs.harness_files import DELETED_FILE, ENTRY_FILE, OTHER_FILES_FOLDER, PATCH_FILE

# Every view has code, scores and the training examples. "summaries" adds a model's account of the traces, and "full"
# the traces themselves.
View = Literal["full", "summaries", "scores"]
SUMMARY = "summary.md"


def copy_view(experience: Path, destination: Path, view: View, *, hard_links: bool) -> None:
    """Copy a view of experience. It is made of real files, because search tools do not follow symbolic links.

    `hard_links` saves time and space. It is safe only if a sandbox keeps the proposer from writing to the copy.
    """
    shown_of_a_candidate = {ENTRY_FILE, PATCH_FILE, DELETED_FILE, OTHER_FILES_FOLDER, "result.json", "scores.jsonl"}
    if view == "summaries":
        shown_of_a_candidate.add(SUMMARY)

    def withheld(folder: str, names: list[str]) -> set[str]:
        match Path(folder).relative_to(experience).parts:
            case ("earlier", _):
                return {"iterations"}  # The transcripts of an earlier run may quote traces.
            case ("candidates", _) | ("earlier", _, "candidates", _):
                return set(names) - shown_of_a_candidate
        return set()

    shutil.copytree(
        experience,
        destination,
        ignore=None if view == "full" else withheld,
        copy_function=_link_or_copy if hard_links else shutil.copyfile,
    )


def _link_or_copy(original: str, copy: str) -> None:
    try:
        os.link(original, copy)
    except OSError:  # Some mounted volumes have no hard links.
        shutil.copyfile(original, copy)
