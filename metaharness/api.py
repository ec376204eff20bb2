"""The Python API. `metaharness` exports these names, and every release keeps them working."""

import atexit
import math
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from metaharness.config.environment import read_dotenv
from metaharness.config.loading import run_config, search_config
from metaharness.config.overrides import Overrides
from metaharness.config.user_files import with_files_read
from metaharness.export.serving import ExportServer, serve_export
from metaharness.export.stored import export_config
from metaharness.heldout.no_winner import NoWinner
from metaharness.operations import exporting, heldout, searching
from metaharness.operations.background import BackgroundLoop, BackgroundServer
from metaharness.report import page
from metaharness.report.progress import Progress
from metaharness.report.verdict import sentences
from metaharness.reporter import Reporter, SilentReporter
from metaharness.runs import folder
from metaharness.runs.history import History
from metaharness.runs.records import ranked
from metaharness.tasks.custom.definition import TASK_FROM_PYTHON, Task

T = TypeVar("T")
AnyPath = str | os.PathLike[str]
Settings = Mapping[str, object]


@dataclass(frozen=True)
class Candidate:
    """A harness that a search has tried. Only one whose status is "complete" has a score."""

    id: int
    name: str
    status: str
    score: float | None
    context_tokens: float | None
    source: str = field(repr=False)  # For an application, its patch.
    seconds: float | None = None  # These three are for one example.
    seconds_p95: float | None = None
    usd: float | None = None
    metrics: Mapping[str, float] = field(default_factory=dict, compare=False)  # The grader's named figures.


@dataclass(frozen=True)
class Verdict:
    """What the held-out test found. Print it for the verdict in words.

    If no candidate passes every must-pass case, the two names are empty and the figures are NaN.
    """

    winner: str
    baseline: str
    score: float  # The winner's, on the test split.
    gain: float
    interval: tuple[float, float]
    verdict: str  # "gain", "no clear gain", "loss" or "no winner".
    details: Mapping[str, Any] = field(repr=False)  # As `metaharness test --json` prints it.

    def __str__(self) -> str:
        return "\n".join(sentences(self.details))


@dataclass(frozen=True)
class Run:
    """A run folder. `task` is the task that it was searched with, if that was given in Python."""

    path: Path
    task: Task | None = field(default=None, repr=False)
    stopped_at: str | None = None  # The cap that ended the search early.

    @property
    def candidates(self) -> list[Candidate]:
        """All of them, with the best search score first."""
        history = History(folder.find_run(self.path))
        return [_public_candidate(history, candidate.id) for candidate in ranked(history.candidates.values())]

    @property
    def best(self) -> Candidate | None:
        """The candidate with the best search score, among those that call the model."""
        history = History(folder.find_run(self.path))
        return _public_candidate(history, history.frontier[0].id) if history.frontier else None

    def export(
        self,
        to: AnyPath | None = None,
        candidate: int | str | None = None,
        *,
        standalone: bool = False,
        branch: str | None = None,
    ) -> Path:
        """Write the winner, or another candidate, to a new folder for `load`, or as a `standalone` package.

        An application's is written to a `.patch` file, or to a git `branch`. Return the folder or the file, or for a
        branch alone the application's folder.
        """
        config = run_config(_overrides({"run": self.path}))
        request = exporting.ExportRequest(
            candidate=None if candidate is None else str(candidate),
            to=Path(to).expanduser() if to else None,
            branch=branch,
            standalone=standalone,
        )
        exported = _run_operation(partial(exporting.export, config, request), self.task, progress=False)
        if exported.warning:
            warnings.warn(exported.warning, stacklevel=2)
        return exported.path or config.settings.app.path or self.path

    def report(self, to: AnyPath | None = None) -> Path:
        """Write the report, by default as `report.html` in the run folder. Return its path."""
        return page.save(folder.find_run(self.path), Path(to) if to else None)


def search(
    task: Task | None = None,
    seeds: Sequence[AnyPath] = (),
    *,
    run: AnyPath | None = None,
    settings: Settings | None = None,
    progress: bool = True,
) -> Run:
    """Start a search, or resume one. A seed is a shipped name, the path of a file, or a harness's source.

    `settings` are the command line's, such as `{"model": "anthropic", "budget.usd": 5}`. With no `task`, they name it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        values: dict[str, object] = {}
        if task:
            values |= {"task": "custom", "task.path": None}
        if seeds:
            values["seeds"] = _seed_names([seeds] if isinstance(seeds, str) else seeds, Path(scratch))
        if run:
            values["run"] = run
        config = search_config(_overrides({**values, **(settings or {})}))
        outcome = _run_operation(partial(searching.search, config), task, progress=progress)
    return Run(outcome.path.absolute(), task, outcome.cap)


def test(
    run: Run | AnyPath, task: Task | None = None, *, settings: Settings | None = None, progress: bool = True
) -> Verdict:
    """Run the held-out test. A run that is named by its folder needs its `task` again, if that was given in Python."""
    if not isinstance(run, Run):
        run = Run(Path(run))
    config = run_config(_overrides({**(settings or {}), "run": run.path}))
    try:
        result = _run_operation(partial(heldout.test, config), task or run.task, progress=progress)
    except NoWinner as verdict:
        return Verdict("", "", math.nan, math.nan, (math.nan, math.nan), "no winner", verdict.to_json())
    return Verdict(
        winner=result.winner.name,
        baseline=result.baseline.name,
        score=result.winner.result.score,
        gain=result.gain.mean,
        interval=(result.gain.low, result.gain.high),
        verdict=result.verdict,
        details=result.to_json(),
    )


vars(test)["__test__"] = False  # Otherwise pytest would collect it from any test module that imports it.


class Loaded:
    """An exported harness that has learned, in its sandbox. Close it, or use `with`.

    Threads may share it. In a forked process, as under gunicorn, it starts a sandbox of its own when it is first used.
    """

    def __init__(self, serve: Callable[..., AbstractAsyncContextManager[ExportServer]]) -> None:
        self._serve = serve
        self._closed = False
        # By the id of their process. Those that a fork inherits are its parent's, and it must leave them alone.
        self._servers = {os.getpid(): BackgroundServer(serve())}
        self._starting: dict[int, threading.Lock] = {}
        atexit.register(self.close)

    def solve(self, input: Any) -> Any:
        """Return the harness's answer, or raise `HarnessError` if it fails on this input."""
        return self.solve_many([input])[0]

    def solve_many(self, inputs: Iterable[Any]) -> list[Any]:
        """Solve several inputs concurrently, and return their answers in order."""
        if isinstance(inputs, str | Mapping):
            raise TypeError("solve takes one input, and solve_many a list of them")
        return self._server_of_this_process().solve_many(list(inputs))

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closed = True
        server = self._servers.get(os.getpid())
        if server:
            server.close()

    def _server_of_this_process(self) -> BackgroundServer:
        if self._closed:
            raise ValueError("it has been closed")
        with self._starting.setdefault(os.getpid(), threading.Lock()):
            if os.getpid() not in self._servers:
                # SQLite cannot open a file again in a fork of a process that has it open, so the cache is not shared.
                self._servers[os.getpid()] = BackgroundServer(self._serve(shares_cache=False))
        return self._servers[os.getpid()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(
    folder: AnyPath,
    *,
    tools: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]] = (),
    environment: type | None = None,
    dataset: str | None = None,
    settings: Settings | None = None,
) -> Loaded:
    """Start an exported harness. `settings` may name another model. There is no cap on spend unless they set one."""
    path = Path(folder).expanduser().absolute()
    config = export_config(path, _overrides({"budget.usd": None, **(settings or {})}))
    return Loaded(
        partial(serve_export, path, config, dataset, Task(tools=tools, environment=environment), SilentReporter())
    )


def _overrides(settings: Settings) -> Overrides:
    read_dotenv()  # Settings may refer to its variables.
    return with_files_read(Overrides.from_values(settings))


def _run_operation(operation: Callable[[Reporter], Coroutine[Any, Any, T]], task: Task | None, *, progress: bool) -> T:
    async def with_the_task(reporter: Reporter) -> T:
        TASK_FROM_PYTHON.set(task)
        return await operation(reporter)

    display = Progress() if progress else nullcontext(SilentReporter())
    with display as reporter, closing(BackgroundLoop()) as loop:
        return loop.run(with_the_task(reporter))


def _seed_names(seeds: Iterable[AnyPath], scratch: Path) -> list[str]:
    """Return a name or a path for each seed. One that is given as source code is written to a file in `scratch`."""
    names = []
    for number, seed in enumerate(seeds, 1):
        text = os.fspath(seed)
        if "\n" in text:
            file = scratch / f"seed_{number}.py"
            file.write_text(text, "utf-8")
            names.append(str(file))
        else:
            names.append(text)
    return names


def _public_candidate(history: History, candidate_id: int) -> Candidate:
    candidate = history.candidates[candidate_id]
    return Candidate(
        id=candidate.id,
        name=candidate.name,
        status=candidate.status,
        score=candidate.result.score if candidate.result else None,
        context_tokens=candidate.result.context_tokens if candidate.result else None,
        source=history.files[candidate.id].source,
        seconds=candidate.result.seconds if candidate.result else None,
        seconds_p95=candidate.result.seconds_p95 if candidate.result else None,
        usd=candidate.result.usd if candidate.result else None,
        metrics=candidate.result.metrics if candidate.result else {},
    )
