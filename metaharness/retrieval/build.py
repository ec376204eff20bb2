"""Builds a corpus into the cache, once, and goes on from wherever a killed build stopped."""

import asyncio
import fcntl
import json
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, get_args

import numpy as np

from metaharness.errors import Outage, require_extra
from metaharness.reporter import Reporter
from metaharness.retrieval.indexer import PASSES
from metaharness.retrieval.store import Entry, Field, Store
from metaharness.storage import cache_folder, digest, json_line, write_atomically

_FORMAT = 1  # Of the folder, the tokeniser and the sources' layouts. Another one is built afresh.

Batch = tuple[Sequence[Entry | str], Any]


class Source(Protocol):
    @property
    def identity(self) -> Any:
        """JSON that changes when its rows do."""

    @property
    def size(self) -> int:
        """How many rows it has, or 0 if that is not known."""

    def batches(self, checkpoint: Any) -> Iterator[Batch]:
        """Entries, or why a row is left out. With each batch comes JSON from which to go on after it."""


@dataclass(frozen=True)
class Recipe:
    sources: Mapping[str, Source]
    cut: int | None = None  # The most characters of a solution that are kept.

    @property
    def key(self) -> str:
        return digest(_FORMAT, [[name, source.identity] for name, source in self.sources.items()], self.cut)[:16]


async def build(recipe: Recipe, reporter: Reporter) -> Path:
    folder = cache_folder() / "corpora" / recipe.key
    if (folder / "corpus.json").exists():
        return folder
    require_extra("math", "bm25s")
    async with exclusive(folder / "build.lock", reporter) as lock:
        if not (folder / "corpus.json").exists():
            with closing(Store(folder)) as store:
                for name, source in recipe.sources.items():
                    await _read(name, source, recipe.cut, store, reporter)
                await _index(folder, len(store), lock, reporter)
                _describe(folder, store, recipe)
    return folder


def description(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "corpus.json").read_bytes()))


@asynccontextmanager
async def exclusive(path: Path, reporter: Reporter) -> AsyncIterator[int]:
    """Yields the lock's descriptor. It is free again when every process that holds it has ended."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        with reporter.step("waiting for another process that is building this corpus", 0, ""):
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(0.2)
        yield file.fileno()


async def _read(name: str, source: Source, cut: int | None, store: Store, reporter: Reporter) -> None:
    def whole(entry: Entry | str) -> Entry | str:
        if isinstance(entry, str) or not (entry.problem and entry.solution):
            return entry if isinstance(entry, str) else "no problem or no solution"
        return replace(entry, solution=entry.solution[:cut], source=entry.source or name)

    reading = store.reading(name)
    if reading.finished:
        return
    done, batches = reading.counts.total(), source.batches(reading.checkpoint)
    with reporter.step(f"reading {name}", source.size, "rows") as advance:
        while batch := await asyncio.to_thread(next, batches, None):
            store.add(name, [whole(entry) for entry in batch[0]], batch[1])
            advance(done := done + len(batch[0]))
    store.add(name, [], None, finished=True)


async def _index(folder: Path, size: int, lock: int, reporter: Reporter) -> None:
    steps = {field: 0 for field in get_args(Field) if size and not (folder / field).exists()}

    async def run(field: str, advance: Callable[[int], None]) -> None:
        command, pipe = [sys.executable, "-P", "-m", "metaharness.retrieval.indexer"], asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, folder, field, stdout=pipe, stderr=asyncio.subprocess.STDOUT, pass_fds=[lock]
        )
        assert process.stdout
        said = ""
        try:
            async for line in process.stdout:
                if line.strip().isdigit():
                    steps[field] = int(line)
                    advance(sum(steps.values()) // (PASSES * len(steps)))
                else:
                    said = line.decode(errors="replace").strip()
            await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if process.returncode:
            cause = said or f"exit code {process.returncode}"
            raise Outage(f"Indexing the corpus failed ({cause}). Check memory and the disk, and run it again.")

    with reporter.step("indexing the corpus", size, "problems") as advance:
        faults = await asyncio.gather(*(run(field, advance) for field in steps), return_exceptions=True)
    for fault in filter(None, faults):
        raise fault


def _describe(folder: Path, store: Store, recipe: Recipe) -> None:
    """Writes what filters need, and last `corpus.json`, which marks the corpus as finished."""
    sources: dict[str, int] = {}
    topics: dict[str, int] = {}
    rows = (
        (sources.setdefault(source, len(sources)), topics.setdefault(topic, len(topics)), difficulty, length)
        for source, topic, difficulty, length in store.metadata()
    )
    columns = [("source", np.int32), ("topic", np.int32), ("difficulty", np.float64), ("length", np.int32)]
    np.save(folder / "metadata.npy", np.fromiter(rows, columns))
    read = {name: store.reading(name).counts for name in recipe.sources}
    facts = {"size": len(store), "read": read, "source": list(sources), "topic": list(topics)}
    write_atomically(folder / "corpus.json", json_line(facts, indent=2))
