"""How much a harness asks of the frozen model."""

from dataclasses import dataclass
from typing import Self

from metaharness.models.base import Usage
from metaharness.runs.records import Result

_REPLY_TOKEN_TIME = 3  # Writing a token takes about as long as reading this many.


@dataclass(frozen=True)
class Tally:
    """A number of model calls, and their tokens. Where it is a mean, the numbers may be fractions."""

    calls: float = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )

    def __mul__(self, times: float) -> "Tally":
        return Tally(self.calls * times, self.prompt_tokens * times, self.completion_tokens * times)

    @property
    def work(self) -> float:
        """A number that is about proportional to the time that the calls take."""
        return self.prompt_tokens + _REPLY_TOKEN_TIME * self.completion_tokens


@dataclass(frozen=True)
class Workload:
    learning: Tally  # Summed over the data sets. It is needed once for each evaluation.
    trial: Tally  # The mean of one trial of one example.

    @classmethod
    def measured(cls, result: Result, usual_mix: Usage) -> Self:
        """Return the workload that a result shows.

        A result has one figure for the tokens of learning, so those are divided between prompts and replies in the
        proportion of `usual_mix`.
        """
        mix_tokens = max(1, usual_mix.prompt_tokens + usual_mix.completion_tokens)
        reply_tokens = result.learning_tokens * usual_mix.completion_tokens / mix_tokens
        learning = Tally(result.learning_calls, result.learning_tokens - reply_tokens, reply_tokens)
        calls_per_trial = result.calls / (result.examples * result.trials)
        return cls(learning, Tally(calls_per_trial, result.context_tokens, result.completion_tokens))

    def total(self, trials: float) -> Tally:
        """Return the calls of learning and of this many trials."""
        return self.learning + self.trial * trials

    def without_learning(self) -> "Workload":
        """Return the workload of a harness whose learning is replayed from stored replies, at no cost."""
        return Workload(Tally(), self.trial)
