"""Live progress on standard error: a bar on a terminal, and plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from metaharness.models.meter import Meter
from metaharness.report import endings, history, terminal
from metaharness.report.pace import Pace
from metaharness.reporter import Reporter
from metaharness.runs.records import Candidate

_LOG_SECONDS = 15


@dataclass(eq=False)
class _Step:
    activity: str
    total: int
    unit: str
    done: int = 0

    def __str__(self) -> str:
        counts = f": {self.done:,}{f'/{self.total:,}' if self.total else ''} {self.unit}"
        return (self.activity + counts * bool(self.done or self.total)).rstrip()


class Progress(Reporter):
    def __init__(self) -> None:
        self.run: Path | None = None
        self._console = terminal.console(stderr=True)
        self._activity, self._done, self._size = "starting", 0, 0
        self._steps: list[_Step] = []
        self._meter: Meter | None = None
        self._best: Candidate | None = None
        self._pace = Pace()
        self._logged = time.monotonic()
        self._live = Live(console=self._console, get_renderable=self._render, transient=True, refresh_per_second=2)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        if text:
            self._logged = time.monotonic()
            self._console.print(terminal.inert(text), soft_wrap=True)

    @contextmanager
    def step(self, activity: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        step = _Step(terminal.inert(activity), total, unit)

        def advance(done: int) -> None:
            step.done = done
            self._log()

        self._steps.append(step)
        try:
            yield advance
        finally:
            self._steps.remove(step)

    def opened(self, run: Path) -> None:
        self.run = run
        self.note(f"Run folder: {run}")

    def plan(self, work: float, meter: Meter, best: Candidate | None, pause_seconds: float = 0) -> None:
        self._meter = meter
        self._best = best
        self._pace.plan(work, pause_seconds)

    def start(self, activity: str, examples: int = 0, work: float = 0) -> None:
        self._activity, self._done, self._size = terminal.inert(activity), 0, examples
        self._pace.start(examples, work)

    def advance(self, examples_done: int) -> None:
        self._done = examples_done
        self._pace.advance(examples_done)
        self._log()

    def _log(self) -> None:
        if not self._console.is_terminal and time.monotonic() - self._logged > _LOG_SECONDS:
            self.note(f"  {self._status()}")

    def finish(self, candidate: Candidate) -> None:
        self.note(f"{candidate.label}: {history.summary(candidate)}")

    def _render(self) -> Group:
        done, size = next(((step.done, step.total) for step in self._steps[-1:]), (self._done, self._size))
        return Group(ProgressBar(size or None, done, width=40), Text(f"\n{self._status()}"))

    def _status(self) -> str:
        for step in self._steps[-1:]:
            return str(step)
        parts = [self._activity + (f": {self._done}/{self._size} examples" if self._size else "")]
        if self._best and self._best.result:
            parts.append(f"best {history.percent(self._best.result.score)}")
        if self._meter:
            parts.append(f"spent {endings.spend(self._meter.spent, self._meter.priced)}")
        seconds = self._pace.seconds_left()
        if seconds is not None:
            parts.append(f"about {timedelta(seconds=round(seconds))} left")
        return " | ".join(parts)
