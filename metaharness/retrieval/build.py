"""Builds a corpus into the cache, once. A build that was killed goes on from where it stopped."""

import asyncio
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, get_args

import numpy as np

from metaharness.errors import Outage, require_extra
from metaharness.reporter import Reporter
from metaharness.retrieval.indexer import PASSES
from metaharness.retrieval.lock import building_lock
from metaharness.retrieval.store import Entry, Field, Store
from metaharness.storage import cache_folder, digest, json_line, write_atomically

# The version of the folder's format, the tokeniser and the sources' layouts. A corpus of another is built afresh.
_FORMAT = 1
_METADATA_COLUMNS = [("source", np.int32), ("topic", np.int32), ("difficulty", np.float64), ("length", np.int32)]

# Some rows of a source, and the checkpoint from which to go on after them. A row is an entry, or the reason why it
# is left out. A checkpoint is JSON.
Batch = tuple[Sequence[Entry | str], Any]


class Source(Protocol):
    """A data set or a file from which a corpus takes entries."""

    @property
    def identity(self) -> Any:
        """A JSON value that changes when the source's rows do."""

    @property
    def size(self) -> int:
        """The number of rows, or 0 if that is not known."""

    def batches(self, checkpoint: Any) -> Iterator[Batch]:
        """Yield the batches that come after `checkpoint`, or all of them if it is None."""


@dataclass(frozen=True)
class Recipe:
    """What a corpus is built from."""

    sources: Mapping[str, Source]
    cut: int | None = None  # The most characters of a solution that are kept.

    @property
    def key(self) -> str:
        """The name of the corpus's folder in the cache."""
        identities = [[name, source.identity] for name, source in self.sources.items()]
        return digest(_FORMAT, identities, self.cut)[:16]


async def build(recipe: Recipe, reporter: Reporter) -> Path:
    """Return the folder of the recipe's corpus, building it first if the cache lacks it."""
    folder = cache_folder() / "corpora" / recipe.key
    if _is_built(folder):
        return folder
    require_extra("math", "bm25s")
    async with building_lock(folder / "build.lock", reporter) as lock_descriptor:
        if _is_built(folder):  # Another process built it while this one waited.
            return folder
        with closing(Store(folder)) as store:
            for name in recipe.sources:
                await _read_source(recipe, name, store, reporter)
            await _build_indexes(folder, len(store), lock_descriptor, reporter)
            _write_description(folder, store, recipe)
    return folder


def read_description(folder: Path) -> dict[str, Any]:
    """Return a built corpus's size, what was read from each source, and the names of its sources and topics."""
    return dict(json.loads((folder / "corpus.json").read_bytes()))


def _is_built(folder: Path) -> bool:
    return (folder / "corpus.json").exists()


async def _read_source(recipe: Recipe, name: str, store: Store, reporter: Reporter) -> None:
    """Add the rows of one source to the store, going on from its checkpoint."""
    progress = store.progress(name)
    if progress.finished:
        return
    source = recipe.sources[name]
    rows_read = progress.counts.total()
    batches = source.batches(progress.checkpoint)
    with reporter.step(f"reading {name}", source.size, "rows") as advance:
        while batch := await asyncio.to_thread(next, batches, None):
            rows, checkpoint = batch
            store.add(name, [_prepare_row(row, name, recipe.cut) for row in rows], checkpoint)
            rows_read += len(rows)
            advance(rows_read)
    store.add(name, batch=[], checkpoint=None, finished=True)


def _prepare_row(row: Entry | str, source_name: str, max_solution_length: int | None) -> Entry | str:
    """Return an entry with its solution cut and its source filled in, or the reason why the row is left out."""
    if isinstance(row, str):
        return row
    if not row.problem or not row.solution:
        return "no problem or no solution"
    return replace(row, solution=row.solution[:max_solution_length], source=row.source or source_name)


async def _build_indexes(folder: Path, size: int, lock_descriptor: int, reporter: Reporter) -> None:
    """Build the BM25 index of each field that lacks one, all at once."""
    fields = [field for field in get_args(Field) if size > 0 and not (folder / field).exists()]
    steps_done = dict.fromkeys(fields, 0)
    with reporter.step("indexing the corpus", size, "problems") as advance:

        def on_progress(field: str, steps: int) -> None:
            steps_done[field] = steps
            advance(sum(steps_done.values()) // (PASSES * len(fields)))

        indexers = [_run_indexer(folder, field, lock_descriptor, on_progress) for field in fields]
        errors = await asyncio.gather(*indexers, return_exceptions=True)
    for error in errors:
        if error is not None:
            raise error


async def _run_indexer(folder: Path, field: str, lock_descriptor: int, on_progress: Callable[[str, int], None]) -> None:
    """Index one field in a child process, which holds the build's lock too. Raise `Outage` if it fails."""
    command = [sys.executable, "-P", "-m", "metaharness.retrieval.indexer", str(folder), field]
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT, pass_fds=[lock_descriptor]
    )
    assert process.stdout
    last_message = ""
    try:
        async for line in process.stdout:
            if line.strip().isdigit():
                on_progress(field, int(line))
            else:
                last_message = line.decode(errors="replace").strip()
        await process.wait()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        cause = last_message or f"exit code {process.returncode}"
        raise Outage(f"Indexing the corpus failed ({cause}). Check memory and the disk, and run it again.")


def _write_description(folder: Path, store: Store, recipe: Recipe) -> None:
    """Write the metadata that filters need, and then `corpus.json`, which marks the corpus as finished."""
    # The metadata holds numbers in place of names. Each is a position in one of the lists in `corpus.json`.
    source_numbers: dict[str, int] = {}
    topic_numbers: dict[str, int] = {}

    def metadata_rows() -> Iterator[tuple[int, int, float | None, int]]:
        for source, topic, difficulty, length in store.metadata():
            source_number = source_numbers.setdefault(source, len(source_numbers))
            topic_number = topic_numbers.setdefault(topic, len(topic_numbers))
            yield source_number, topic_number, difficulty, length

    np.save(folder / "metadata.npy", np.fromiter(metadata_rows(), _METADATA_COLUMNS))
    description = {
        "size": len(store),
        "read": {name: store.progress(name).counts for name in recipe.sources},
        "source": list(source_numbers),
        "topic": list(topic_numbers),
    }
    write_atomically(folder / "corpus.json", json_line(description, indent=2))
