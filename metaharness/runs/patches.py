"""Writes a change to an application as a unified diff."""

import difflib
import re
from collections.abc import Mapping, Sequence

from metaharness.runs.harness_files import AppChange
from metaharness.runs.snapshot import Snapshot


def make_change(original: Snapshot, changed: Mapping[str, str], deleted: Sequence[str] = ()) -> AppChange:
    """Return the candidate that has these new texts, and lacks the files `deleted`."""
    new_texts: dict[str, str | None] = {**changed, **dict.fromkeys(deleted)}
    patch = "".join(file_diff(path, original.text_of(path), new_texts[path]) for path in sorted(new_texts))
    return AppChange(patch, dict(sorted(changed.items())), tuple(sorted(deleted)))


def file_diff(path: str, old: str | None, new: str | None) -> str:
    """Return the diff of one file. None stands for a file that does not exist.

    It has no `diff --git` line. With one, `git apply` would look for the path at the top of the repository, and in an
    application that lies further down it would skip the file without a word.
    """
    end_of_name = "\t" if " " in path else ""
    lines = difflib.unified_diff(
        _lines_of(old or ""),
        _lines_of(new or ""),
        fromfile="/dev/null" if old is None else f"a/{path}{end_of_name}",
        tofile="/dev/null" if new is None else f"b/{path}{end_of_name}",
    )
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def diff_between(original: Snapshot, before: AppChange, after: AppChange) -> str:
    def text_in(change: AppChange, path: str) -> str | None:
        return None if path in change.deleted else change.others.get(path, original.text_of(path))

    paths = sorted({*before.others, *before.deleted, *after.others, *after.deleted})
    return "".join(file_diff(path, text_in(before, path), text_in(after, path)) for path in paths)


def _lines_of(text: str) -> list[str]:
    """Split only at newlines, as git does. `str.splitlines` also splits at a form feed, for example."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)
