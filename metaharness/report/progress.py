"""Shows live progress on standard error: a bar on a terminal, and plain lines in a log."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from metaharness.models.meter import Meter
from metaharness.report import history, terminal
from metaharness.report.tracker import Activity, Tracker
from metaharness.report.words import percent, tokens_and_dollars
from metaharness.runs.records import Candidate

_SECONDS_BETWEEN_LOG_LINES = 15


class Progress(Tracker):
    """The reporter of the command line. Use it in a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self.run: Path | None = None  # The run folder, once the work can be resumed.
        self._console = terminal.console(stderr=True)
        self._meter: Meter | None = None
        self._best: Candidate | None = None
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

    def opened(self, run: Path) -> None:
        self.run = run
        self.note(f"Run folder: {run}")

    def plan(self, work: float, meter: Meter, best: Candidate | None, pause_seconds: float = 0) -> None:
        super().plan(work, meter, best, pause_seconds)
        self._meter = meter
        self._best = best

    def finish(self, candidate: Candidate) -> None:
        self.note(f"{candidate.label}: {history.summary(candidate)}")

    def after_advancing(self) -> None:
        if not self._console.is_terminal and time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_LOG_LINES:
            self.note(f"  {self._status(self.activity)}")

    def _render(self) -> Group:
        activity = self.activity
        bar = ProgressBar(total=activity.total or None, completed=activity.done, width=40)
        return Group(bar, Text(f"\n{terminal.escape_controls(self._status(activity))}"))

    def _status(self, activity: Activity) -> str:
        if activity is not self.main_activity:
            return str(activity)
        parts = [str(activity)]
        if self._best and self._best.result:
            parts.append(f"best {percent(self._best.result.score)}")
        if self._meter:
            parts.append(f"spent {tokens_and_dollars(self._meter.spent, self._meter.priced)}")
        seconds = self.pace.seconds_left()
        if seconds is not None:
            parts.append(f"about {timedelta(seconds=round(seconds))} left")
        return " | ".join(parts)
