"""Sets of Harbor tasks. These are the `_target_`s in `conf/data/terminal`."""

import asyncio
import hashlib
import json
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


class Choice(Strict):
    names: Names  # Patterns. With none, every task is taken.
    exclude: Names
    difficulty: str | None
    held_out: bool
    seed: int

    def takes(self, name: str, difficulty: object) -> bool:
        named = any(fnmatch(name, each) for each in self.names or "*")
        return named and not any(fnmatch(name, each) for each in self.exclude) and self.difficulty in (None, difficulty)


def starter(**choice: Any) -> Dataset:
    note = "These tasks are model-written: a demonstration, not a benchmark."
    return _dataset(sorted(STARTER.iterdir()), Choice(**choice), note)


def folder(path: str, **choice: Any) -> Dataset:
    root = Path(path)
    if not (found := sorted(file.parent for file in (*root.glob("task.toml"), *root.glob("*/task.toml")))):
        raise UserError(f"{root} holds no Harbor task: point data.path at a folder whose subfolders have a task.toml.")
    return _dataset(found, Choice(**choice), f"Harbor tasks from {root}.")


@validate_call
def registered(dataset: str, registry: str | None, **choice: Any) -> Dataset:
    """`dataset` is NAME@VERSION. The listing is kept, so that a run resumes without the registry."""
    need_harbor()
    listing = cache_folder() / "harbor" / f"{digest(dataset, registry)[:16]}.json"
    paths = [Path(each) for each in json.loads(listing.read_bytes())] if listing.exists() else []
    if not paths or not all(path.is_dir() for path in paths):
        try:
            with ThreadPoolExecutor(1) as thread:  # An event loop is running in this one.
                paths = thread.submit(asyncio.run, _download(dataset, registry, listing.parent)).result()
        except Exception as error:  # From git, HTTP or the registry's database.
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise UserError(
                f"Cannot fetch {dataset} ({cause}): check the network and git, or use data=file."
            ) from error
        write_atomically(listing, json_line([str(path) for path in paths]))
    return _dataset(paths, Choice(**choice), f"{dataset}, from Harbor's registry.")


async def _download(dataset: str, registry: str | None, place: Path) -> list[Path]:
    from harbor.models.job.config import DatasetConfig
    from harbor.tasks.client import TaskClient

    name, _, version = dataset.partition("@")
    where = {"registry_url" if "://" in registry else "registry_path": registry} if registry else {}
    tasks = await DatasetConfig(name=name, version=version or None, **where).get_task_configs()
    return list((await TaskClient().download_tasks([task.get_task_id() for task in tasks], output_dir=place)).paths)


def _dataset(paths: Sequence[Path], choice: Choice, note: str) -> Dataset:
    need_harbor()
    items, places = [], {}
    for path in paths:
        if any(fnmatch(path.name, each) for each in choice.exclude):
            continue
        task = _read(path)
        if choice.takes(path.name, task.config.metadata.get("difficulty")):
            items.append(
                Item(re.sub(r"[^\w-]+", "-", path.name), task.instruction, "the task's tests pass", _hash(path))
            )
            places[items[-1].id] = path
    if not items:
        raise UserError(
            f"None of the {len(paths)} tasks is chosen: check data.names, data.exclude and data.difficulty."
        )
    items.sort(key=lambda item: digest(choice.seed, item.id))
    half = (len(items) + 1) // 2
    splits = {"search": items[:half], "test": items[half:]} if choice.held_out else {"search": items, "test": items}
    return Dataset("", splits, notes=[note], folders=places, held_out=choice.held_out)


def _read(path: Path) -> Any:
    from harbor.models.task.task import Task

    try:
        task = Task(path)
    except (OSError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"{path} is not a valid Harbor task ({cause}): mend it, or add it to data.exclude.") from error
    if task.has_steps:
        raise UserError(f"{path} has several steps, and a harness gets one instruction: add it to data.exclude.")
    return task


def _hash(path: Path) -> str:
    """Of all its files, so that a run is bound to the tests too."""
    hashes = {}
    for file in path.rglob("*"):
        if file.is_file() and not {"__pycache__", ".git"} & set(file.relative_to(path).parts):
            with file.open("rb") as content:
                hashes[str(file.relative_to(path))] = hashlib.file_digest(content, "sha256").hexdigest()
    return digest(hashes)
