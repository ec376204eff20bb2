"""The one protocol through which long work reports its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from metaharness.models.meter import Meter
    from metaharness.runs.records import Candidate


class Reporter(Protocol):
    """Hears about progress. Every method does nothing by default, and a display overrides those that it shows."""

    def note(self, text: str) -> None:
        """Tell the user one thing."""
        return

    @contextmanager
    def step(self, activity: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """Follow a side task, such as building a corpus. Yields a function to call with the count that is done.

        A `total` of 0 means that it is not known.
        """
        yield lambda done: None

    def opened(self, run: Path) -> None:
        """The run folder is written, so from now on the work can be resumed."""
        return

    def plan(self, work: float, meter: "Meter", best: "Candidate | None", pause_seconds: float = 0) -> None:
        """About this much `work` is left, in any one unit. `pause_seconds` more will go on the proposer's turns."""
        return

    def start(self, activity: str, examples: int = 0, work: float = 0) -> None:
        """An activity begins. `work` is the part of the plan that its examples make up."""
        return

    def advance(self, examples_done: int) -> None:
        """This many examples of the current activity are done."""
        return

    def finish(self, candidate: "Candidate") -> None:
        """A candidate has been scored, stopped or refused."""
        return


class SilentReporter(Reporter):
    """Shows nothing."""
