"""Follows what a command is doing and how long it has left, for the reporters that show or store that."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from metaharness.models.meter import Meter
from metaharness.report.pace import Pace
from metaharness.reporter import Reporter
from metaharness.runs.records import Candidate


@dataclass(eq=False)
class Activity:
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


class Tracker(Reporter):
    def __init__(self) -> None:
        self.main_activity = Activity("starting")
        self.pace = Pace()
        self._side_tasks: list[Activity] = []

    @property
    def activity(self) -> Activity:
        """The latest side task that is under way, or else the main activity."""
        return [self.main_activity, *self._side_tasks][-1]  # It is copied first, since other threads ask too.

    @contextmanager
    def step(self, activity: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        side_task = Activity(activity, total, unit)

        def advance(done: int) -> None:
            side_task.done = done
            self.after_advancing()

        self._side_tasks.append(side_task)
        try:
            yield advance
        finally:
            self._side_tasks.remove(side_task)

    def plan(self, work: float, meter: Meter, best: Candidate | None, pause_seconds: float = 0) -> None:
        self.pace.plan(work, pause_seconds)

    def start(self, activity: str, examples: int = 0, work: float = 0) -> None:
        self.main_activity = Activity(activity, examples)
        self.pace.start(examples, work)

    def advance(self, examples_done: int) -> None:
        if self.main_activity.total:
            self.main_activity.done = examples_done
        self.pace.advance(examples_done)
        self.after_advancing()

    def after_advancing(self) -> None:
        """A subclass may act here whenever a count has gone up."""
