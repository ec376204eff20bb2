"""The time that a search has left is worked out from its speed so far."""

import pytest

from metaharness.report.pace import Pace

pytestmark = pytest.mark.fast


def test_the_time_left_follows_the_measured_pace():
    now = 0
    pace = Pace(lambda: now)
    pace.plan(work_left=10, pause_seconds=100)
    pace.start(examples=50, work=1)
    pace.advance(0)
    assert pace.seconds_left() is None

    now = 29
    pace.advance(1)  # The first reply of a batch says nothing about the others.
    assert pace.seconds_left() is None

    now = 30
    pace.advance(25)  # Half a unit of work has taken half a minute.
    assert pace.seconds_left() == pytest.approx(9.5 * 60 + 100)
