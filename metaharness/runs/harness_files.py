"""The code of a harness, as a set of files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from metaharness import source
from metaharness.storage import digest, write_atomically

ENTRY_FILE = "harness.py"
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
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["source"], fields.get("files", {}))

    def write_to(self, folder: Path) -> None:
        write_atomically(folder / ENTRY_FILE, self.source.encode(errors="backslashreplace"))
        for path, text in self.others.items():
            write_atomically(folder / OTHER_FILES_FOLDER / path, text.encode(errors="backslashreplace"))

    @classmethod
    def read_from(cls, folder: Path) -> Self:
        others_folder = folder / OTHER_FILES_FOLDER
        others = {}
        for path in sorted(others_folder.rglob("*")):
            if path.is_file():
                others[path.relative_to(others_folder).as_posix()] = path.read_text("utf-8")
        return cls((folder / ENTRY_FILE).read_text("utf-8"), others)
