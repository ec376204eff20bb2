"""Shows live progress on standard error: a bar on a terminal, and plain lines in a log."""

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
from metaharness.report import history, terminal
from metaharness.report.pace import Pace
from metaharness.report.words import percent, tokens_and_dollars
from metaharness.reporter import Reporter
from metaharness.runs.records import Candidate

_SECONDS_BETWEEN_LOG_LINES = 15


@dataclass(eq=False)
class _Activity:
    name: str
    total: int = 0  # 0 if it is not known.
    unit: str = "examples"
    done: int = 0

    def __str__(self) -> str:
        if self.total:
            return f"{self.name}: {self.done:,}/{self.total:,} {self.unit}".rstrip()
        if self.done:
            return f"{self.name}: {self.done:,} {self.unit}".rstrip()
        return self.name


class Progress(Reporter):
    """The reporter of the command line. Use it in a `with` block."""

    def __init__(self) -> None:
        self.run: Path | None = None  # The run folder, once the work can be resumed.
        self._console = terminal.console(stderr=True)
        self._activity = _Activity("starting")
        self._side_tasks: list[_Activity] = []  # The latest is shown in place of the main activity.
        self._meter: Meter | None = None
        self._best: Candidate | None = None
        self._pace = Pace()
        self._last_line_at = time.monotonic()
        self._live = Live(console=self._console, get_renderable=self._render, transient=True, refresh_per_second=2)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        if text:
            self._last_line_at = time.monotonic()
            self._console.print(terminal.escape_controls(text), soft_wrap=True)

    @contextmanager
    def step(self, activity: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        side_task = _Activity(terminal.escape_controls(activity), total, unit)

        def advance(done: int) -> None:
            side_task.done = done
            self._log_status_if_due()

        self._side_tasks.append(side_task)
        try:
            yield advance
        finally:
            self._side_tasks.remove(side_task)

    def opened(self, run: Path) -> None:
        self.run = run
        self.note(f"Run folder: {run}")

    def plan(self, work: float, meter: Meter, best: Candidate | None, pause_seconds: float = 0) -> None:
        self._meter = meter
        self._best = best
        self._pace.plan(work, pause_seconds)

    def start(self, activity: str, examples: int = 0, work: float = 0) -> None:
        self._activity = _Activity(terminal.escape_controls(activity), examples)
        self._pace.start(examples, work)

    def advance(self, examples_done: int) -> None:
        if self._activity.total:
            self._activity.done = examples_done
        self._pace.advance(examples_done)
        self._log_status_if_due()

    def finish(self, candidate: Candidate) -> None:
        self.note(f"{candidate.label}: {history.summary(candidate)}")

    def _log_status_if_due(self) -> None:
        if not self._console.is_terminal and time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_LOG_LINES:
            self.note(f"  {self._status(self._shown_activity())}")

    def _shown_activity(self) -> _Activity:
        return [self._activity, *self._side_tasks][-1]  # It is copied first, since the bar's own thread calls this.

    def _render(self) -> Group:
        activity = self._shown_activity()
        bar = ProgressBar(total=activity.total or None, completed=activity.done, width=40)
        return Group(bar, Text(f"\n{self._status(activity)}"))

    def _status(self, activity: _Activity) -> str:
        if activity is not self._activity:
            return str(activity)
        parts = [str(activity)]
        if self._best and self._best.result:
            parts.append(f"best {percent(self._best.result.score)}")
        if self._meter:
            parts.append(f"spent {tokens_and_dollars(self._meter.spent, self._meter.priced)}")
        seconds = self._pace.seconds_left()
        if seconds is not None:
            parts.append(f"about {timedelta(seconds=round(seconds))} left")
        return " | ".join(parts)
