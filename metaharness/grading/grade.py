"""What a grader returns."""

from dataclasses import dataclass, field

# Raise this when a grader is mended. A run that an earlier version has graded is then graded again.
GRADER_VERSION = 2


@dataclass(frozen=True)
class Grade:
    """How good one answer was."""

    score: float  # From 0 to 1.
    feedback: str = ""  # Goes into the trace, where the proposer reads it.
    timed_out: bool = False
    ungraded: bool = False  # Whether the judge would give no verdict on this answer. The score is then 0.
    error: str = ""  # The traceback, if the grader raised on this answer.
    metrics: dict[str, float] = field(default_factory=dict)  # More figures, by name.
