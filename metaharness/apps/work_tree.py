"""Takes a snapshot of the user's folder, without what must reach no candidate and no proposer."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from metaharness.apps.git import GitError, git, head_commit, split_paths
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.harness.values import as_json_text, leaves_of
from metaharness.runs import folder as run_folders
from metaharness.runs.snapshot import Snapshot
from metaharness.storage import cache_folder

MAX_MEGABYTES = 50
MAX_FILES = 5000

DATA = "the task's data"
COPY_OF_DATA = "a file that holds held-out examples"
REPOSITORY = "another git repository"
OUTWARD_LINK = "a link that leads out of the application"
SECRETS = "a file of secrets"
OUR_OUTPUT = "an output of metaharness"
ENVIRONMENT = "a virtual environment"

# What tools leave behind. It is no part of an application, even if the application has no `.gitignore`.
LITTER = (".venv", "node_modules", "__pycache__", "*.pyc", ".*_cache", ".DS_Store", ".coverage", "*.egg-info")
# Unless git tracks them, these are outputs too, and would make each rerun of a command another search.
_OUTPUTS = ("*.patch", "*.diff", "*.log", "nohup.out")
_INSIDE_RUNS = ("LATEST", "asks", "evals", "smoke-tests", ".gitignore", "conftest.py")

_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt", ".html", ".bak", ".db", ".sqlite", ".ipynb")
_PLAIN_STRETCH = re.compile(r"[A-Za-z0-9 ,.?!-]{20,}")  # No file format writes such text in another way.
_INPUTS_LOOKED_FOR = 60
_INPUTS_IN_A_COPY = 3
_MAX_BYTES_SEARCHED = 200 << 20  # In one granted folder.


@dataclass(frozen=True)
class WorkTree:
    path: Path  # With its links resolved.
    task_files: Sequence[Path]  # The data, the must-pass cases and the grader's file, wherever they are.
    datasets: Sequence[Dataset]

    def snapshot(self) -> Snapshot:
        """Return the files as they are now, less what git ignores. Raise `UserError` if they are too large."""
        if not self.path.is_dir():
            raise UserError(f"{self.path} is not a folder: correct app.path.")
        left_out = {}
        kept = []
        kind_of = cache(self._kind_if_left_out)
        for path in self._listed_paths():
            places = [*reversed(Path(path).parents[:-1]), Path(path)]
            place = next((place for place in places if kind_of(self.path / place)), None)
            if place:
                left_out[place.as_posix()] = kind_of(self.path / place)
            elif (self.path / path).is_symlink() or (self.path / path).is_file():
                kept.append(path)

        links = {path: self._relative_target(path) for path in kept if (self.path / path).is_symlink()}
        file_paths = [path for path in kept if path not in links]
        self._check_size(file_paths)
        files = {path: (self.path / path).read_bytes() for path in file_paths}
        for path in file_paths:
            if self._is_copy_of_data(self.path / path):
                del files[path]
                left_out[path] = COPY_OF_DATA
        if not files:
            raise UserError(f"{self.path} holds no file of an application: correct app.path.")
        executables = [path for path in files if (self.path / path).stat().st_mode & 0o100]
        return Snapshot(files, executables, links, left_out, head_commit(self.path))

    def private_paths_in(self, root: Path) -> dict[Path, str]:
        """Return the secrets, the run folders and the copies of the data inside another folder, with what each is."""
        found = {}
        bytes_searched = 0
        for folder, folder_names, file_names in os.walk(root):
            for path in [Path(folder, name) for name in folder_names]:
                is_private = path.name == ".git" or _is_our_output(path)
                if is_private:
                    found[path] = OUR_OUTPUT
                if is_private or path.name == "node_modules" or os.path.exists(path / "pyvenv.cfg"):
                    folder_names.remove(path.name)
            for path in (Path(folder, name) for name in file_names):
                if is_secret(path.name):
                    found[path] = SECRETS
                elif _may_be_data(path) and bytes_searched + path.stat().st_size <= _MAX_BYTES_SEARCHED:
                    bytes_searched += path.stat().st_size
                    if self._is_copy_of_data(path):
                        found[path] = COPY_OF_DATA
        return found

    def _is_copy_of_data(self, file: Path) -> bool:
        if not _may_be_data(file):
            return False
        content = file.read_bytes()
        return sum(excerpt in content for excerpt in self._held_out_excerpts) >= _INPUTS_IN_A_COPY

    def _listed_paths(self) -> list[str]:
        untracked = ["--others", "--exclude-standard", *(f"--exclude={name}" for name in (*LITTER, *_OUTPUTS))]
        try:
            listing = git(self.path, "ls-files", "-z", "--cached", *untracked)
        except GitError:
            listing = ""
        if not listing:  # No repository has these files. An empty one lets git read their `.gitignore` all the same.
            with tempfile.TemporaryDirectory() as repository:
                git(Path(repository), "init", "--bare", "--quiet")
                env = {"GIT_DIR": repository, "GIT_WORK_TREE": str(self.path)}
                listing = git(self.path, "ls-files", "-z", *untracked, env=env)
        return sorted(set(split_paths(listing)))

    def _kind_if_left_out(self, path: Path) -> str:
        """Return what a file or a folder is if it has to be left out, and otherwise an empty string."""
        if any(path.resolve().is_relative_to(file) for file in self.task_files if file != self.path):
            return DATA
        if self.path in self.task_files and path.parent == self.path and path.stem in self.datasets[0].splits:
            return DATA
        if is_secret(path.name):
            return SECRETS
        if path.is_symlink():
            return "" if path.resolve().is_relative_to(self.path) else OUTWARD_LINK
        if _is_our_output(path):
            return OUR_OUTPUT
        if os.path.exists(path / "pyvenv.cfg"):
            return ENVIRONMENT
        return REPOSITORY if os.path.exists(path / ".git") else ""

    def _relative_target(self, link: str) -> str:
        return os.path.relpath((self.path / link).resolve(), (self.path / link).parent)

    def _check_size(self, paths: Sequence[str]) -> None:
        sizes = {path: (self.path / path).stat().st_size for path in paths}
        megabytes = sum(sizes.values()) / 2**20
        if megabytes > MAX_MEGABYTES or len(paths) > MAX_FILES:
            raise UserError(
                f"{self.path} has {len(paths):,} files of {megabytes:,.0f} MB, the largest being "
                f"{max(sizes, key=sizes.__getitem__)}, and the limit is {MAX_FILES:,} files and {MAX_MEGABYTES} MB: "
                "name a smaller folder, or have git ignore the large ones and grant them with app.readable."
            )

    @cached_property
    def _held_out_excerpts(self) -> set[bytes]:
        """A stretch of text from each of some held-out inputs, by which a copy of the data is known."""
        excerpts: set[bytes] = set()
        for dataset in self.datasets:
            held_out = [*dataset.items("select"), *dataset.items("test")]
            for item in held_out[:: max(1, len(held_out) // _INPUTS_LOOKED_FOR)]:
                # A structured input's longest field is often a document that the application has too.
                fields = [as_json_text(leaf) for leaf in leaves_of(item.input_value)]
                stretches = [match.group() for match in map(_PLAIN_STRETCH.search, fields) if match]
                if stretches:
                    excerpts.add(min(stretches, key=len).strip().encode())
        return excerpts


def is_secret(name: str) -> bool:
    is_dotenv = name in (".env", ".envrc") or name.startswith(".env.") or name.endswith(".env")
    return is_dotenv and not name.endswith((".example", ".sample", ".template"))


def keep_runs_out_of_the_way(run_path: Path, original: Snapshot, app_path: Path) -> None:
    """Have git and pytest ignore the run folders that lie inside an application's folder."""
    for folder in (run_path.resolve(), run_folders.RUNS.resolve()):
        if not folder.is_dir() or not folder.is_relative_to(app_path):
            continue
        if any((app_path / path).is_relative_to(folder) for path in original.files):
            continue  # The application has a folder of that name.
        (folder / ".gitignore").write_text("*\n")
        (folder / "conftest.py").write_text(
            '"""Keeps pytest from collecting the copies of your tests that runs hold."""\n\n'
            "import os\n\ncollect_ignore = os.listdir(os.path.dirname(__file__))\n"
        )


def _is_our_output(path: Path) -> bool:
    def holds(*names: str) -> bool:
        return all(os.path.exists(path / name) for name in names)

    if path == cache_folder() or (path.parent == run_folders.RUNS.resolve() and path.name in _INSIDE_RUNS):
        return True
    return (
        holds("run.json", "journal.jsonl")
        or holds("private/calls.sqlite")
        or holds("SKILL.md", "experience/index.jsonl")
        or holds("export.json", "learning.json")
    )


def _may_be_data(file: Path) -> bool:
    return file.suffix.lower() in _DATA_SUFFIXES and file.is_file() and os.access(file, os.R_OK)
