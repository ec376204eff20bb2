"""Works out the time that is left from how fast the work has gone so far."""

import time
from collections.abc import Callable

_WARM_UP_SECONDS = 20  # A pace that is measured over less says little.
_WARM_UP_EXAMPLES = 8  # Nor does one from fewer examples, since a batch's replies come all at once.


class Pace:
    """Work is in any unit, as long as that stays the same. An activity's work is spread evenly over its examples."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._work_left = 0.0  # That of the current activity is included.
        self._pause_seconds = 0.0

        # The sums over the activities that have ended.
        self._past_work = 0.0
        self._past_seconds = 0.0

        # The current activity.
        self._work = 0.0
        self._examples = 0
        self._examples_done = 0
        self._examples_done_at_start: int | None = None  # In a resumed run, some are done from the start.
        self._started_at = clock()

    def plan(self, work_left: float, pause_seconds: float) -> None:
        """`pause_seconds` is the time that will go on other things than examples, such as the proposer's turns."""
        self.start(0, 0)
        self._work_left = work_left
        self._pause_seconds = pause_seconds

    def start(self, examples: int, work: float) -> None:
        """End the current activity, and begin one that has this many examples and this much work."""
        self._past_work, self._past_seconds = self._work_and_seconds_so_far()
        self._work_left = max(0, self._work_left - self._work)
        self._examples = examples
        self._work = work if examples else 0
        self._examples_done = 0
        self._examples_done_at_start = None
        self._started_at = self._clock()

    def advance(self, examples_done: int) -> None:
        if self._examples_done_at_start is None:
            self._examples_done_at_start = examples_done
        self._examples_done = examples_done

    def seconds_left(self) -> float | None:
        """Return None while it is too early to say."""
        work, seconds = self._work_and_seconds_so_far()
        has_few_examples = self._examples_done < min(_WARM_UP_EXAMPLES, self._examples / 4)
        is_warming_up = not self._past_work and (seconds < _WARM_UP_SECONDS or has_few_examples)
        if not work or is_warming_up:
            return None
        work_left = max(0, self._work_left - self._work_of(self._examples_done))
        return work_left * seconds / work + self._pause_seconds

    def _work_and_seconds_so_far(self) -> tuple[float, float]:
        if not self._work:
            return self._past_work, self._past_seconds
        newly_done = self._examples_done - (self._examples_done_at_start or 0)
        return self._past_work + self._work_of(newly_done), self._past_seconds + self._clock() - self._started_at

    def _work_of(self, examples: int) -> float:
        return self._work * examples / self._examples if self._examples else 0
