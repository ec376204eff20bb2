"""The Python API. `metaharness` exports these names, and they stay as they are."""

import atexit
import json
import os
import tempfile
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from metaharness.api import operations, searching, shipping
from metaharness.api.background import Background
from metaharness.config.environment import read_dotenv
from metaharness.evaluation.evaluate import run_concurrently
from metaharness.export.serving import serving
from metaharness.report import page
from metaharness.report.progress import Progress
from metaharness.report.verdict import sentences
from metaharness.reporter import Reporter, SilentReporter
from metaharness.runs import folder
from metaharness.runs.history import History
from metaharness.runs.records import ranked
from metaharness.tasks.custom.definition import GIVEN, Task, by_name

T = TypeVar("T")
Place = str | os.PathLike[str]
Settings = Mapping[str, object]


@dataclass(frozen=True)
class Candidate:
    """Only a complete one has a score."""

    id: int
    name: str
    status: str
    score: float | None
    context_tokens: float | None
    source: str = field(repr=False)


@dataclass(frozen=True)
class Verdict:
    winner: str
    baseline: str
    score: float  # The winner's, on the test split.
    gain: float
    interval: tuple[float, float]
    verdict: str  # "gain", "no clear gain" or "loss".
    details: Mapping[str, Any] = field(repr=False)  # As `metaharness test --json` prints it.

    def __str__(self) -> str:
        return "\n".join(sentences(self.details))


@dataclass(frozen=True)
class Run:
    """A run folder. `task` is the one that it was searched with, if that was given in Python."""

    path: Path
    task: Task | None = field(default=None, repr=False)
    stopped_at: str | None = None  # The cap that ended the search early.

    @property
    def candidates(self) -> list[Candidate]:
        """Best first, by search score."""
        history = History(folder.find_run(self.path))
        rows = (each.to_json() for each in ranked(history.candidates.values()))
        names = ("id", "name", "status", "score", "context_tokens")
        return [Candidate(**{name: row[name] for name in names}, source=history.sources[row["id"]]) for row in rows]

    @property
    def best(self) -> Candidate | None:
        """By search score, among those that call the model."""
        ids = [each.id for each in History(folder.find_run(self.path)).frontier[:1]]
        return next((each for each in self.candidates if each.id in ids), None)

    def export(self, to: Place, candidate: int | str | None = None) -> Path:
        """Write the winner, or another candidate, to a new folder for `load`."""
        key = None if candidate is None else str(candidate)
        return _run(lambda seen: shipping.export(key, os.fspath(to), [f"run={self.path}"], seen), self.task, False)[0]

    def report(self, to: Place | None = None) -> Path:
        return page.save(folder.find_run(self.path), Path(to) if to else None)


def search(
    task: Task | None = None,
    seeds: Sequence[Place] = (),
    *,
    run: Place | None = None,
    settings: Settings | None = None,
    progress: bool = True,
) -> Run:
    """Search, or resume. A seed is a shipped name, the path of a file, or a harness's source.

    `settings` are the command line's, such as `{"model": "anthropic", "budget.usd": 5}`. With no `task`, they name it.
    """
    seeds = [seeds] if isinstance(seeds, str) else seeds
    with tempfile.TemporaryDirectory() as scratch:
        named = [_as_name(os.fspath(seed), Path(scratch, f"seed_{at}.py")) for at, seed in enumerate(seeds, 1)]
        own: dict[str, object] = {"task": "custom", "task.path": None} if task else {}
        own |= {key: value for key, value in {"seeds": named, "run": run}.items() if value}
        ended = _run(lambda seen: searching.search(_overrides({**own, **(settings or {})}), seen), task, progress)
    return Run(ended.path.absolute(), task, ended.cap)


def test(
    run: Run | Place, task: Task | None = None, *, settings: Settings | None = None, progress: bool = True
) -> Verdict:
    """The held-out test. A run that is named by its folder needs its `task` again, if that was given in Python."""
    run = run if isinstance(run, Run) else Run(Path(run))
    overrides = _overrides({**(settings or {}), "run": run.path})
    held = _run(lambda seen: operations.test(overrides, seen), task or run.task, progress)
    scores = held.winner.result.score, held.gain.mean, (held.gain.low, held.gain.high)
    return Verdict(held.winner.name, held.baseline.name, *scores, held.verdict, held.to_json())


vars(test)["__test__"] = False  # Or pytest would collect it from a module that imports it.


class Loaded:
    """An exported harness that has learned, in its sandbox. Threads may share it. Close it, or use `with`."""

    def __init__(self, opening: Any) -> None:
        self._background, self._stack = Background(), AsyncExitStack()
        atexit.register(self.close)
        try:
            self._solve, _ = self._background.run(self._stack.enter_async_context(opening))
        except BaseException:
            self.close()
            raise

    def solve(self, input: str) -> str:
        """Raises `HarnessError` if the harness fails on it."""
        return self.solve_many([input])[0]

    def solve_many(self, inputs: Iterable[str]) -> list[str]:
        """Several at once, in order."""
        texts = list(inputs)
        if isinstance(inputs, str) or not all(isinstance(text, str) for text in texts):
            raise TypeError("solve takes a string, and solve_many a list of strings")
        return self._background.run(run_concurrently(self._solve(text) for text in texts))

    def close(self) -> None:
        atexit.unregister(self.close)
        if not self._background.closed:
            with closing(self._background):
                self._background.run(self._stack.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(
    folder: Place,
    *,
    tools: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]] = (),
    dataset: str | None = None,
    settings: Settings | None = None,
) -> Loaded:
    """Start an exported harness. `settings` may name another model. There is no cap on spend unless they set one."""
    read_dotenv()
    overrides = _overrides({"budget.usd": None, **(settings or {})})
    return Loaded(serving(Path(folder).expanduser(), dataset, by_name(tools), overrides, SilentReporter()))


def _run(work: Callable[[Reporter], Coroutine[Any, Any, T]], task: Task | None, progress: bool) -> T:
    async def with_the_task(reporter: Reporter) -> T:
        GIVEN.set(task)
        return await work(reporter)

    read_dotenv()
    with Progress() if progress else nullcontext(SilentReporter()) as reporter, closing(Background()) as background:
        return background.run(with_the_task(reporter))


def _as_name(seed: str, file: Path) -> str:
    if "\n" not in seed:
        return seed
    file.write_text(seed, "utf-8")
    return str(file)


def _overrides(settings: Settings) -> list[str]:
    def written(value: object, nested: bool) -> str:
        if isinstance(value, Mapping):
            return "{" + ",".join(f"{key}:{written(each, True)}" for key, each in value.items()) + "}"
        if isinstance(value, list | tuple):
            return f"[{','.join(written(each, True) for each in value)}]"
        if isinstance(value, str | os.PathLike):
            return f'"{os.fspath(value)}"' if nested else str(os.fspath(value))
        return json.dumps(value)

    overrides = []
    for key, value in settings.items():
        inner = {f"{key}.{name}": each for name, each in value.items()} if isinstance(value, Mapping) else None
        overrides += [f"{key}={written(value, False)}"] if inner is None else _overrides(inner)
    return overrides
