"""Keeps a run's status up to date while a command works on it."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from metaharness.errors import BudgetSpent, Outage, UserError
from metaharness.heldout.no_winner import NoWinner
from metaharness.models.meter import Meter
from metaharness.report.tracker import Tracker
from metaharness.reporter import Reporter
from metaharness.runs import status
from metaharness.runs.records import Candidate
from metaharness.runs.status import Status

_SECONDS_BETWEEN_WRITES = 1


class StatusRecorder(Tracker):
    """Passes all that it hears on to another reporter. It stores nothing until it hears that a run has `opened`.

    Use it in a `with` block, at whose end it records how the command ended.
    """

    def __init__(self, command: str, display: Reporter, settings: Sequence[str] = ()) -> None:
        super().__init__()
        self.cap: str | None = None  # Set this if a cap has ended the work without an error.
        self._command = command
        self._settings = settings
        self._display = display
        self._run: Path | None = None
        self._written: Status | None = None
        self._ended = threading.Event()
        self._writer = threading.Thread(target=self._write_until_the_end, daemon=True)
        self._life_signal = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._run is None:
            return
        with self._life_signal:
            self._ended.set()
            if self._writer.is_alive():
                self._writer.join()
            self._write(self._final_status(error))

    def opened(self, run: Path) -> None:
        self._display.opened(run)
        self._life_signal.enter_context(status.signalling_life(run))
        self._run = run.absolute()
        self._write(self._running_status())
        self._writer.start()

    def note(self, text: str) -> None:
        self._display.note(text)

    @contextmanager
    def step(self, activity: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        with super().step(activity, total, unit) as track, self._display.step(activity, total, unit) as show:

            def advance(done: int) -> None:
                track(done)
                show(done)

            yield advance

    def plan(self, work: float, meter: Meter, best: Candidate | None, pause_seconds: float = 0) -> None:
        super().plan(work, meter, best, pause_seconds)
        self._display.plan(work, meter, best, pause_seconds)

    def start(self, activity: str, examples: int = 0, work: float = 0) -> None:
        super().start(activity, examples, work)
        self._display.start(activity, examples, work)

    def advance(self, examples_done: int) -> None:
        super().advance(examples_done)
        self._display.advance(examples_done)

    def finish(self, candidate: Candidate) -> None:
        self._display.finish(candidate)

    def _write_until_the_end(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_WRITES):
            self._write(self._running_status())

    def _running_status(self) -> Status:
        activity = self.activity
        seconds_left = self.pace.seconds_left()
        return Status(
            command=self._command,
            settings=self._settings,
            state="running",
            activity=activity.name,
            done=activity.done,
            total=activity.total,
            unit=activity.unit,
            seconds_left=None if seconds_left is None else round(seconds_left),
        )

    def _final_status(self, error: BaseException | None) -> Status:
        last = replace(self._running_status(), seconds_left=None)
        match error:
            case None if self.cap:
                return replace(last, state="capped", cause=self.cap)
            case None | NoWinner():
                return Status(command=self._command, state="finished")
            case BudgetSpent():
                return replace(last, state="capped", cause=str(error))
            case asyncio.CancelledError() | KeyboardInterrupt():
                return replace(last, state="interrupted")
            case UserError() | Outage():
                return replace(last, state="failed", cause=" ".join([str(error), *getattr(error, "__notes__", ())]))
            case _:
                return replace(last, state="failed", cause=f"{type(error).__name__}: {error}")

    def _write(self, new: Status) -> None:
        if self._run and new != self._written:
            with suppress(OSError):  # A full disk is for the work itself to report.
                status.write(self._run, replace(new, changed_at=round(time.time(), 3)))
                self._written = new
