"""Reads sets of Harbor tasks as data sets. `conf/data/terminal` names `starter`, `folder` and `registered`."""

import asyncio
import hashlib
import json
import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from pydantic import validate_call

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import UserError
from metaharness.models.base import Strict
from metaharness.retrieval.corpus import Names
from metaharness.storage import cache_folder, digest, json_line, write_atomically
from metaharness.tasks.terminal import need_harbor

STARTER = Path(__file__).with_name("starter")

_UNHASHED_NAMES = {"__pycache__", ".git"}
_LISTING_NAME_LENGTH = 16
# An error message quotes this much of its cause.
_FETCH_ERROR_CHARACTERS = 200
_TASK_ERROR_CHARACTERS = 300


class Choice(Strict):
    """Which tasks of a set are taken, and how they are split."""

    names: Names  # Glob patterns. With none, every task is taken.
    exclude: Names  # Glob patterns.
    difficulty: str | None
    held_out: bool  # Whether half of the tasks are kept for the test. If not, both splits have them all.
    seed: int  # Decides which half.

    def excludes(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self.exclude)

    def asks_for(self, name: str, difficulty: object) -> bool:
        """Return whether a task matches `names` and `difficulty`, each of which may be left open."""
        name_matches = not self.names or any(fnmatch(name, pattern) for pattern in self.names)
        difficulty_matches = self.difficulty is None or self.difficulty == difficulty
        return name_matches and difficulty_matches


def starter(**choice: Any) -> Dataset:
    """Return the tasks that come with this package. The keywords are the fields of `Choice`."""
    note = "These tasks are model-written: a demonstration, not a benchmark."
    return _build_dataset(sorted(STARTER.iterdir()), Choice(**choice), note)


def folder(path: str, **choice: Any) -> Dataset:
    """Return the task at `path`, or the tasks in its subfolders. The other keywords are the fields of `Choice`."""
    root = Path(path)
    config_files = [*root.glob("task.toml"), *root.glob("*/task.toml")]
    if not config_files:
        raise UserError(f"{root} holds no Harbor task: point data.path at a folder whose subfolders have a task.toml.")
    paths = sorted(file.parent for file in config_files)
    return _build_dataset(paths, Choice(**choice), f"Harbor tasks from {root}.")


@validate_call
def registered(dataset: str, registry: str | None, **choice: Any) -> Dataset:
    """Return the tasks of `dataset`, which is NAME@VERSION in Harbor's own registry or in `registry`.

    The list of downloaded folders is kept in the cache, so that a run resumes without the registry.
    """
    need_harbor()
    listing = cache_folder() / "harbor" / f"{digest(dataset, registry)[:_LISTING_NAME_LENGTH]}.json"
    paths = []
    if listing.exists():
        paths = [Path(path) for path in json.loads(listing.read_bytes())]
    if not paths or not all(path.is_dir() for path in paths):
        paths = _fetch(dataset, registry, listing.parent)
        write_atomically(listing, json_line([str(path) for path in paths]))
    return _build_dataset(paths, Choice(**choice), f"{dataset}, from Harbor's registry.")


def _fetch(dataset: str, registry: str | None, destination: Path) -> list[Path]:
    """Download a registered set and return the folders of its tasks, or raise UserError."""
    try:
        with ThreadPoolExecutor(max_workers=1) as pool:  # This thread is already running an event loop.
            return pool.submit(asyncio.run, _download(dataset, registry, destination)).result()
    except Exception as error:  # From git, HTTP or the registry's database.
        cause = _on_one_line(error)[:_FETCH_ERROR_CHARACTERS] or type(error).__name__
        raise UserError(f"Cannot fetch {dataset} ({cause}): check the network and git, or use data=file.") from error


async def _download(dataset: str, registry: str | None, destination: Path) -> list[Path]:
    from harbor.models.job.config import DatasetConfig
    from harbor.tasks.client import TaskClient

    name, _, version = dataset.partition("@")
    location = {}
    if registry:
        setting = "registry_url" if "://" in registry else "registry_path"
        location[setting] = registry
    tasks = await DatasetConfig(name=name, version=version or None, **location).get_task_configs()
    downloaded = await TaskClient().download_tasks([task.get_task_id() for task in tasks], output_dir=destination)
    return list(downloaded.paths)


def _build_dataset(paths: Sequence[Path], choice: Choice, note: str) -> Dataset:
    """Return a data set of the chosen tasks among `paths`, or raise UserError if none is chosen."""
    need_harbor()
    items = []
    folders = {}
    for path in paths:
        if choice.excludes(path.name):  # It is not even read, so that a broken task can be excluded.
            continue
        task = _read_task(path)
        if not choice.asks_for(path.name, task.config.metadata.get("difficulty")):
            continue
        item = Item(
            id=re.sub(r"[^\w-]+", "-", path.name),
            input=task.instruction,
            target="the task's tests pass",
            reference=_hash_files(path),
        )
        items.append(item)
        folders[item.id] = path
    if not items:
        raise UserError(
            f"None of the {len(paths)} tasks is chosen: check data.names, data.exclude and data.difficulty."
        )
    return Dataset("", _split(items, choice), notes=[note], folders=folders, held_out=choice.held_out)


def _split(items: Sequence[Item], choice: Choice) -> dict[str, list[Item]]:
    """Return the search and test splits, in an order that depends only on the seed and the ids."""
    shuffled = sorted(items, key=lambda item: digest(choice.seed, item.id))
    if not choice.held_out:
        return {"search": shuffled, "test": shuffled}
    half = math.ceil(len(shuffled) / 2)
    return {"search": shuffled[:half], "test": shuffled[half:]}


def _read_task(path: Path) -> Any:
    """Return Harbor's `Task` for a folder. Raise UserError if it is invalid, or has several steps."""
    from harbor.models.task.task import Task

    try:
        task = Task(path)
    except (OSError, ValueError, RuntimeError) as error:
        cause = _on_one_line(error)[:_TASK_ERROR_CHARACTERS]
        raise UserError(f"{path} is not a valid Harbor task ({cause}): mend it, or add it to data.exclude.") from error
    if task.has_steps:
        raise UserError(f"{path} has several steps, and a harness gets one instruction: add it to data.exclude.")
    return task


def _hash_files(task_folder: Path) -> str:
    """Return a hash of all of a task's files, so that a run is bound to its tests as well as its instruction."""
    hashes = {}
    for file in task_folder.rglob("*"):
        relative = file.relative_to(task_folder)
        if file.is_file() and _UNHASHED_NAMES.isdisjoint(relative.parts):
            with file.open("rb") as content:
                hashes[str(relative)] = hashlib.file_digest(content, "sha256").hexdigest()
    return digest(hashes)


def _on_one_line(error: Exception) -> str:
    return " ".join(str(error).split())
