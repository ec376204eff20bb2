"""The code of a harness, as a set of files."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metaharness import source
from metaharness.storage import digest, write_atomically

ENTRY_FILE = "harness.py"
PATCH_FILE = "change.patch"
DELETED_FILE = "deleted.txt"
OTHER_FILES_FOLDER = "files"  # Keeps a harness's other files apart from the scores and traces next to them.


@dataclass(frozen=True)
class HarnessFiles:
    """`source` is the text of `harness.py`, which defines the class `Harness`. Most harnesses have no other file."""

    source: str
    others: Mapping[str, str] = field(default_factory=dict, hash=False)  # The text of each, by its relative path.

    @property
    def by_path(self) -> dict[str, str]:
        return {ENTRY_FILE: self.source, **self.others}

    @property
    def identity(self) -> str:
        """Return a text that is equal only for exactly equal files. For a single file it is that file's text."""
        if not self.others:
            return self.source
        return digest(self.by_path)

    def fingerprint(self) -> str:
        """Return a hash that ignores the layout, comments and hypothesis of `harness.py`, or raise `InvalidSource`."""
        entry_fingerprint = source.fingerprint(self.source)
        if not self.others:
            return entry_fingerprint
        return digest(entry_fingerprint, dict(self.others))

    def to_json(self) -> dict[str, Any]:
        """Return the fields under which the journal stores these files, and a worker receives them."""
        if not self.others:
            return {"source": self.source}
        return {"source": self.source, "files": dict(self.others)}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "HarnessFiles":
        if "deleted" in fields:
            return AppChange(fields["source"], fields["files"], tuple(fields["deleted"]))
        return cls(fields["source"], fields.get("files", {}))

    def write_to(self, folder: Path) -> None:
        write_atomically(folder / ENTRY_FILE, self.source.encode(errors="backslashreplace"))
        self._write_others(folder)

    @classmethod
    def read_from(cls, folder: Path) -> "HarnessFiles":
        others_folder = folder / OTHER_FILES_FOLDER
        others = {}
        for path in sorted(others_folder.rglob("*")):
            if path.is_file():
                others[path.relative_to(others_folder).as_posix()] = path.read_bytes().decode()
        if not (folder / PATCH_FILE).exists():
            return cls((folder / ENTRY_FILE).read_text("utf-8"), others)
        deleted = (folder / DELETED_FILE).read_text("utf-8").splitlines() if (folder / DELETED_FILE).exists() else []
        return AppChange((folder / PATCH_FILE).read_bytes().decode(), others, tuple(deleted))

    def _write_others(self, folder: Path) -> None:
        for path, text in self.others.items():
            write_atomically(folder / OTHER_FILES_FOLDER / path, text.encode(errors="backslashreplace"))


@dataclass(frozen=True)
class AppChange(HarnessFiles):
    """A candidate of an application. `others` are the files that it changes or adds, and `source` is its patch."""

    deleted: Sequence[str] = ()

    @property
    def by_path(self) -> dict[str, str]:
        return dict(self.others)

    @property
    def identity(self) -> str:
        return self.source

    def fingerprint(self) -> str:
        """Return a hash that ignores the layout and the comments of Python files."""
        return digest({path: meaning_of(path, text) for path, text in self.others.items()}, list(self.deleted))

    def to_json(self) -> dict[str, Any]:
        return {"source": self.source, "files": dict(self.others), "deleted": list(self.deleted)}

    def write_to(self, folder: Path) -> None:
        write_atomically(folder / PATCH_FILE, self.source.encode())
        self._write_others(folder)
        if self.deleted:
            write_atomically(folder / DELETED_FILE, "".join(f"{path}\n" for path in self.deleted).encode())


def meaning_of(path: str, text: str) -> str:
    """Return the syntax tree of a Python file as text, and any other file as it is. A docstring may be a prompt."""
    if path.endswith(".py"):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.dump(ast.parse(text))
    return text
