"""What a run records of examples and candidates, and the orders derived from that."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from statistics import fmean
from typing import Any, Literal, Self

Key = tuple[str, str]  # A data set's name and an example's id.
Status = Literal["pending", "complete", "partial", "stopped", "invalid", "duplicate"]


@dataclass(frozen=True, order=True)
class Outcome:
    """One trial of one example: a line of `scores.jsonl`."""

    dataset: str
    example: str
    trial: int
    score: float
    failed: bool
    calls: int
    context_tokens: int
    completion_tokens: int
    truncated: int
    timed_out: bool = False


@dataclass(frozen=True)
class Result:
    """A complete evaluation on one split."""

    score: float
    scores: dict[str, float]
    examples: int
    trials: int
    failed: int
    truncated: int
    calls: int
    context_tokens: float
    completion_tokens: float
    learning_calls: int
    learning_tokens: int
    timed_out: int = 0

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], learning_calls: int, learning_tokens: int) -> Self:
        scores = {dataset: fmean(each.values()) for dataset, each in example_scores(outcomes).items()}
        return cls(
            score=fmean(scores.values()),
            scores=scores,
            examples=len({(outcome.dataset, outcome.example) for outcome in outcomes}),
            trials=len({outcome.trial for outcome in outcomes}),
            failed=sum(outcome.failed for outcome in outcomes),
            truncated=sum(outcome.truncated for outcome in outcomes),
            calls=sum(outcome.calls for outcome in outcomes),
            context_tokens=fmean(outcome.context_tokens for outcome in outcomes),
            completion_tokens=fmean(outcome.completion_tokens for outcome in outcomes),
            learning_calls=learning_calls,
            learning_tokens=learning_tokens,
            timed_out=sum(outcome.timed_out for outcome in outcomes),
        )

    @property
    def broken(self) -> bool:
        return self.failed == self.examples * self.trials

    @property
    def control(self) -> bool:
        return not (self.calls or self.learning_calls or self.broken)


@dataclass(frozen=True)
class Candidate:
    id: int
    name: str
    iteration: int  # 0 for a seed.
    origin: str  # "shipped", "file", or the proposer's name.
    hypothesis: str = ""
    status: Status = "pending"
    reason: str = ""
    result: Result | None = None
    flags: Sequence[str] = ()  # Signs that it holds search examples.

    @property
    def label(self) -> str:
        return f"{self.id:04}-{self.name}"

    @property
    def control(self) -> bool:
        return self.result is not None and self.result.control

    @property
    def accepted(self) -> bool:
        return self.status not in ("invalid", "duplicate")

    @property
    def can_win(self) -> bool:
        """Whether it can be on the frontier, the baseline or the winner."""
        return self.result is not None and not (self.result.control or self.result.broken)

    def to_json(self) -> dict[str, Any]:
        """Flat, for `grep` and `jq`."""
        own = asdict(self)
        result = own.pop("result") or dict.fromkeys(field.name for field in fields(Result))
        return own | {"flags": list(self.flags), "control": self.control} | result

    @classmethod
    def from_json(cls, flat: dict[str, Any]) -> Self:
        result = Result(**{field.name: flat[field.name] for field in fields(Result)}) if flat["examples"] else None
        return cls(**{field.name: flat[field.name] for field in fields(cls) if field.name != "result"}, result=result)


def example_scores(outcomes: Iterable[Outcome]) -> dict[str, dict[str, float]]:
    """Each example's mean over its trials, by data set."""
    trials: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for outcome in sorted(outcomes):
        trials[outcome.dataset][outcome.example].append(outcome.score)
    return {dataset: {example: fmean(each) for example, each in found.items()} for dataset, found in trials.items()}


def _merit(candidate: Candidate) -> tuple[float, float]:
    """Lower is better. Rounded, so that equal scores summed in another order still tie."""
    result = candidate.result
    return (-round(result.score, 12), result.context_tokens) if result else (1, 0)


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Best first. Ties go to less context, then to the earlier."""
    return sorted(candidates, key=lambda candidate: (_merit(candidate), candidate.id))


def frontier(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The Pareto set of score against context, best score first."""
    kept: list[Candidate] = []
    for candidate in ranked(candidate for candidate in candidates if candidate.can_win):
        if not kept or _merit(candidate)[1] < _merit(kept[-1])[1]:
            kept.append(candidate)
    return kept
