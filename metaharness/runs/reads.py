"""Counts the files that a proposer read, by kind, as the paper's appendix does."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metaharness.runs.harness_files import ENTRY_FILE, OTHER_FILES_FOLDER, PATCH_FILE
from metaharness.runs.history import History

KINDS = ("code", "traces", "scores", "other")


def files_named(command: str, folder: Path) -> Iterator[str]:
    """Yield the files in a proposer's folder that a command or a path names. A recursive search names none."""
    for pattern in re.findall(r"SKILL\.md|experience/[\w.*?/-]+", command):
        if ".." in pattern or "**" in pattern:
            continue
        for path in sorted(folder.glob(pattern)):
            if path.is_file():
                yield str(path.relative_to(folder))


def by_iteration(run: History) -> list[dict[str, Any]]:
    """Return a row for each iteration, with the number of files of each kind that its proposer read."""
    rows = []
    for number, iteration in run.iterations.items():
        counts = Counter(_kind_of(file) for file in iteration.turn.files_read)
        rows.append({"iteration": number, "proposer": iteration.turn.proposer} | {kind: counts[kind] for kind in KINDS})
    return rows


def _kind_of(file: str) -> str:
    if "/traces/" in file or "/attachments/" in file:
        return "traces"
    if file.endswith(("scores.jsonl", "result.json", "index.jsonl", "frontier.json")):
        return "scores"
    if (
        file.endswith((ENTRY_FILE, PATCH_FILE))
        or file.startswith("experience/original/")
        or f"/{OTHER_FILES_FOLDER}/" in file
    ):
        return "code"
    return "other"
