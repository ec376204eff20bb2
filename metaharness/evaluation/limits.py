"""The limits on one harness, and the ways in which it can fail."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The limits on one harness.

    The `example_` limits hold for one call of `solve`, and `learn_seconds` for one call of `learn`. `learn_calls` holds
    for all the learning on one data set.
    """

    example_seconds: float
    example_calls: int  # To the model.
    example_actions: int  # Calls to the corpus, the embedder, the shell and tools.
    learn_seconds: float
    learn_calls: int
    memory_mb: int
    example_tokens: int | None = None  # Of all prompts and replies together.


class HarnessFailure(Exception):
    """The harness is at fault, for example because it raised. The example scores 0."""


class LimitExceeded(HarnessFailure):
    """The harness passed a limit on its calls, its tokens or its time."""


class TimeLimitExceeded(LimitExceeded):
    """The harness was still running when its time was up."""
