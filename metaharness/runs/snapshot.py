"""An application's files as they were when its search began."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from metaharness.errors import UserError
from metaharness.runs.harness_files import AppChange
from metaharness.storage import digest, json_line, write_atomically

# In a run's experience.
FOLDER = "original"
MANIFEST = "original.json"


@dataclass(frozen=True)
class Snapshot:
    """Paths are relative to the application's folder, and have forward slashes."""

    files: Mapping[str, bytes]
    executables: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)  # Where each leads, which is inside the application.
    left_out: Mapping[str, str] = field(default_factory=dict)  # What each of these files and folders is.
    commit: str | None = None  # The one that was checked out.

    def content_hashes(self) -> dict[str, str]:
        hashes = {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}
        return hashes | dict(self.links)

    def fingerprint(self) -> str:
        return digest(self.content_hashes())

    def paths_that_differ_from(self, other: "Snapshot") -> list[str]:
        differences = self.content_hashes().items() ^ other.content_hashes().items()
        return sorted({path for path, _ in differences})

    def text_of(self, path: str) -> str | None:
        """Return a file's text, with its line ends as they are, or None if it is missing or is not text."""
        return as_text(self.files[path]) if path in self.files else None

    def why_left_out(self, path: str) -> str | None:
        """Return what a path, or a folder above it, is if it has been left out."""
        for place in (PurePosixPath(path), *PurePosixPath(path).parents):
            if str(place) in self.left_out:
                return self.left_out[str(place)]
        return None

    def write_to(self, folder: Path, change: AppChange | None = None) -> None:
        """Write the files, with a candidate's change made, to a new folder."""
        files = dict(self.files)
        if change:
            files |= {path: text.encode() for path, text in change.others.items()}
            files = {path: content for path, content in files.items() if path not in change.deleted}
        folder.mkdir(parents=True, exist_ok=True)
        for path in [*files, *self.links]:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            (folder / path).touch(0o777 if path in self.executables else 0o666, exist_ok=False)  # No sandbox has chmod.
            (folder / path).write_bytes(content)
        for path, target in self.links.items():
            (folder / path).symlink_to(target)

    def store_in(self, experience: Path) -> None:
        """Write the files, and last the manifest, which shows that they are whole. Links are only listed."""
        shutil.rmtree(experience / FOLDER, ignore_errors=True)
        Snapshot(self.files).write_to(experience / FOLDER)
        manifest = {
            "files": list(self.files),
            "executables": self.executables,
            "links": self.links,
            "left_out": self.left_out,
            "commit": self.commit,
        }
        write_atomically(experience / MANIFEST, json_line(manifest, indent=1))

    @classmethod
    def stored_in(cls, experience: Path) -> Self | None:
        """Return the snapshot that a run's experience holds, or None if it holds none."""
        if not (experience / MANIFEST).exists():
            return None
        try:
            manifest = json.loads((experience / MANIFEST).read_bytes())
            files = {path: (experience / FOLDER / path).read_bytes() for path in manifest.pop("files")}
        except (OSError, ValueError, LookupError) as error:
            raise UserError(f"{experience / FOLDER} is damaged ({error}): restore it, or start another run.") from error
        return cls(files, **manifest)


def as_text(content: bytes) -> str | None:
    """Return None for content that is not UTF-8 text."""
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None
