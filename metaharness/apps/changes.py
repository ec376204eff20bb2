"""Fills a candidate's folder in an outbox, and reads one back as a change, trusting none of it."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from metaharness import source
from metaharness.apps.work_tree import LITTER, MAX_FILES, is_secret
from metaharness.errors import UserError
from metaharness.runs.experience import Experience
from metaharness.runs.harness_files import AppChange, meaning_of
from metaharness.runs.patches import make_change
from metaharness.runs.snapshot import Snapshot, as_text
from metaharness.source import InvalidSource

HYPOTHESIS = "HYPOTHESIS.md"
_CHECKOUT_MARK = ".checkout"  # Holds the id of the candidate whose files the folder was filled with.
_MAX_CHANGE_BYTES = 4 * source.MAX_BYTES

_TESTS = ("test/", "tests/", "__tests__/", "test_*.py", "*_test.*", "*.test.*", "*.spec.*", "conftest.py", "pytest.ini")
_LOCK_FILES = ("*.lock", "*-lock.json", "*-lock.yaml", "*.lockb", "pylock*.toml", "npm-shrinkwrap.json", "go.sum")


@dataclass(frozen=True)
class FolderCandidate:
    change: AppChange
    hypothesis: str
    parent: int | None


def check_out(experience: Experience, candidate_key: str, name: str) -> Path:
    """Write all of a candidate's files to a new folder of the outbox. One that is then removed counts as deleted."""
    original = Snapshot.stored_in(experience.path)
    outbox = experience.path.parent / "outbox"
    if original is None or not outbox.is_dir():
        raise UserError("checkout works in the folder that `ask` prepares for an application: go there first.")
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UserError(f"{name!r} cannot be a candidate's name: use letters, digits and dashes.")
    if os.path.lexists(outbox / name):
        raise UserError(f"{outbox / name} exists: remove it, or choose another name.")
    candidate = experience.find(candidate_key)
    change = experience.files(candidate)
    assert isinstance(change, AppChange)
    original.write_to(outbox / name, change)
    (outbox / name / _CHECKOUT_MARK).write_text(f"{candidate.id}\n")
    return outbox / name


class Editable:
    """The paths that a candidate may change, add or delete. `patterns` are written as in a `.gitignore`."""

    def __init__(self, patterns: Sequence[str] | None) -> None:
        if patterns is None:
            self.description = "any text file but tests and lock files"
            patterns = ["*", *(f"!{pattern}" for pattern in (*_TESTS, *_LOCK_FILES))]
            patterns += [f"!**/{folder}**" for folder in _TESTS if folder.endswith("/")]
        else:
            self.description = ", ".join(f"`{pattern}`" for pattern in patterns)
        self._spec = GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", pattern) for pattern in patterns)

    def __contains__(self, path: str) -> bool:
        return self._spec.match_file(path)


def read_candidate(folder: Path, original: Snapshot, editable: Editable) -> FolderCandidate:
    """Return what a folder changes in the original, or raise `InvalidSource`."""
    if folder.is_symlink():
        raise InvalidSource("it is a link, and not a folder")
    contents = dict(_contents_of(folder, original))
    mark = contents.pop(_CHECKOUT_MARK, None)
    hypothesis = b""
    if contents.get(HYPOTHESIS) != original.files.get(HYPOTHESIS):
        hypothesis = contents.get(HYPOTHESIS, b"")
    contents.pop(HYPOTHESIS, None)

    changed = {}
    for path, content in contents.items():
        if content == original.files.get(path):
            continue
        text = as_text(content)
        if text is None:
            raise InvalidSource(f"{path} is not UTF-8 text")
        changed[path] = text or "\n"  # A plain diff cannot describe an empty file.
    deleted = []
    if mark is not None:
        deleted = [path for path, content in original.files.items() if content and path not in (*contents, HYPOTHESIS)]

    parent = int(mark) if mark and re.fullmatch(rb"\d{1,9}\s*", mark) else None
    return FolderCandidate(
        checked_change(changed, deleted, original, editable), hypothesis.decode(errors="replace").strip(), parent
    )


def checked_change(
    changed: Mapping[str, str], deleted: Sequence[str], original: Snapshot, editable: Editable
) -> AppChange:
    """Return a candidate, or raise `InvalidSource` if it changes what it must not."""
    if not all(
        isinstance(text, str) and as_text(text.encode(errors="surrogatepass")) for text in [*changed.values(), *deleted]
    ):
        raise InvalidSource("a file of it is not UTF-8 text")
    for path in [*changed, *deleted]:
        _check_may_change(path, original, editable)
    if sum(len(text) for text in changed.values()) > _MAX_CHANGE_BYTES:
        raise InvalidSource(f"its changed files are over the limit of {_MAX_CHANGE_BYTES:,} bytes together")
    if all(_means_the_same(path, original.text_of(path), text) for path, text in changed.items()) and not deleted:
        changed = {}
    return make_change(original, changed, deleted)


def _means_the_same(path: str, old: str | None, new: str) -> bool:
    return old is not None and meaning_of(path, old) == meaning_of(path, new)


def _check_may_change(path: str, original: Snapshot, editable: Editable) -> None:
    if not path.isprintable() or "\\" in path or '"' in path:
        raise InvalidSource(f"{path!r} has a character that a patch cannot hold")
    if {"", ".", "..", ".git"} & set(path.split("/")):
        raise InvalidSource(f"{path} is not a path inside the application")
    kind = original.why_left_out(path)
    if kind or is_secret(PurePosixPath(path).name):
        raise InvalidSource(f"{path} is {kind or 'a file of secrets'}, which no candidate may write")
    if path not in editable:
        raise InvalidSource(f"{path} is outside app.editable, which allows {editable.description}")
    if path in original.files and original.text_of(path) is None:
        raise InvalidSource(f"{path} is not a text file")
    is_under_a_file = any(str(parent) in original.files for parent in PurePosixPath(path).parents)
    is_at_a_link = any(str(place) in original.links for place in (PurePosixPath(path), *PurePosixPath(path).parents))
    is_a_folder = any(other.startswith(f"{path}/") for other in [*original.files, *original.links])
    if is_under_a_file or is_at_a_link or is_a_folder:
        raise InvalidSource(f"{path} takes the place of a file, a folder or a link of another kind")


def _contents_of(folder: Path, original: Snapshot) -> Iterator[tuple[str, bytes]]:
    """Yield each file's path and content. No link is followed, since the host can read what the proposer must not."""
    ignored = GitIgnoreSpec.from_lines([*(original.text_of(".gitignore") or "").splitlines(), *LITTER, ".git"])
    known = {*original.files, *original.links, HYPOTHESIS, _CHECKOUT_MARK}
    known |= {str(parent) for path in known for parent in PurePosixPath(path).parents}
    unread = [folder]
    entries_seen = 0
    while unread:
        for entry in sorted(unread.pop().iterdir()):
            path = entry.relative_to(folder).as_posix()
            mode = entry.lstat().st_mode
            if path not in known and ignored.match_file(f"{path}/" if stat.S_ISDIR(mode) else path):
                continue
            entries_seen += 1
            if entries_seen > 3 * MAX_FILES:
                raise InvalidSource(f"it has over {MAX_FILES:,} files")
            if stat.S_ISDIR(mode):
                unread.append(entry)
            elif stat.S_ISLNK(mode):
                _check_link(entry, folder, original)
            elif stat.S_ISREG(mode):
                yield path, _read(entry, path, usual_bytes=len(original.files.get(path, b"")))
            else:
                raise InvalidSource(f"{path} is not a regular file")


def _check_link(link: Path, folder: Path, original: Snapshot) -> None:
    path = link.relative_to(folder).as_posix()
    if original.links.get(path) == os.readlink(link):
        return
    if Path(os.path.realpath(link)).is_relative_to(folder.resolve()):
        raise InvalidSource(f"{path} is a new link, and a candidate may only add files")
    raise InvalidSource(f"{path} is a link that leads out of the application")


def _read(file: Path, path: str, *, usual_bytes: int) -> bytes:
    limit = usual_bytes + source.MAX_BYTES
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        content = opened.read(limit + 1)
    if len(content) > limit:
        raise InvalidSource(f"{path} has grown by over {source.MAX_BYTES:,} bytes")
    return content
