"""What a grader returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grade:
    """How good one answer was."""

    score: float  # From 0 to 1.
    feedback: str = ""  # Goes into the trace, where the proposer reads it.
    timed_out: bool = False
    error: str = ""  # The traceback, if the grader raised on this answer.
