"""What a run records about examples and candidates, and how candidates are ranked."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from statistics import fmean
from typing import Any, Literal, Self

from metaharness.runs.harness_files import HarnessFiles

ExampleKey = tuple[str, str]  # The name of a data set, and the id of an example in it.

Status = Literal[
    "pending",  # It is valid, and waits for its evaluation.
    "complete",  # It has been scored on the whole search set.
    "partial",  # Racing stopped it early.
    "stopped",  # The search reached a cap first.
    "dropped",  # The user has set it aside.
    "invalid",  # It failed validation.
    "duplicate",  # An earlier candidate has the same code.
]


@dataclass(frozen=True, order=True)
class Outcome:
    """How one trial of one example went. It is stored as a line of `scores.jsonl`."""

    dataset: str
    example: str
    trial: int
    score: float
    failed: bool  # Whether the harness raised, or passed a limit.
    calls: int
    context_tokens: int
    completion_tokens: int
    truncated: int  # Replies that `max_tokens` cut off.
    timed_out: bool = False
    ungraded: bool = False  # Whether the judge would give no verdict. The score is then 0.

    @property
    def key(self) -> ExampleKey:
        return self.dataset, self.example


@dataclass(frozen=True)
class Result:
    """The figures of one harness on one split."""

    score: float  # The mean of `scores`.
    scores: dict[str, float]  # The mean score on each data set.
    examples: int
    trials: int  # Of each example.
    failed: int
    truncated: int
    calls: int  # Over all trials.
    context_tokens: float  # The mean of a trial.
    completion_tokens: float  # The mean of a trial.
    learning_calls: int
    learning_tokens: int
    timed_out: int = 0
    ungraded: int = 0

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], learning_calls: int = 0, learning_tokens: int = 0) -> Self:
        scores = {dataset: fmean(by_example.values()) for dataset, by_example in example_scores(outcomes).items()}
        return cls(
            score=fmean(scores.values()),
            scores=scores,
            examples=len({outcome.key for outcome in outcomes}),
            trials=len({outcome.trial for outcome in outcomes}),
            failed=sum(outcome.failed for outcome in outcomes),
            truncated=sum(outcome.truncated for outcome in outcomes),
            calls=sum(outcome.calls for outcome in outcomes),
            context_tokens=fmean(outcome.context_tokens for outcome in outcomes),
            completion_tokens=fmean(outcome.completion_tokens for outcome in outcomes),
            learning_calls=learning_calls,
            learning_tokens=learning_tokens,
            timed_out=sum(outcome.timed_out for outcome in outcomes),
            ungraded=sum(outcome.ungraded for outcome in outcomes),
        )

    @property
    def broken(self) -> bool:
        """Whether the harness failed in every trial."""
        return self.failed == self.examples * self.trials

    @property
    def control(self) -> bool:
        """Whether the harness works without ever calling the model."""
        return not (self.calls or self.learning_calls or self.broken)


@dataclass(frozen=True)
class Candidate:
    """A harness that a run has recorded."""

    id: int  # From 1. It is 0 for a harness that is evaluated outside a search.
    name: str
    iteration: int  # 0 for a seed.
    origin: str  # "shipped", "file", or the name of the proposer that wrote it.
    hypothesis: str = ""
    status: Status = "pending"
    reason: str = ""  # Why it is not complete.
    result: Result | None = None  # On the search set.
    flags: Sequence[str] = ()  # The audit's signs that its code holds search examples.

    @property
    def label(self) -> str:
        """The name of its folder, as in `0007-two-step`."""
        return f"{self.id:04}-{self.name}"

    @property
    def is_seed(self) -> bool:
        return self.iteration == 0

    @property
    def control(self) -> bool:
        return self.result is not None and self.result.control

    @property
    def accepted(self) -> bool:
        """Whether it passed validation."""
        return self.status not in ("invalid", "duplicate")

    @property
    def can_win(self) -> bool:
        """Whether it can be on the frontier, and be the baseline or the winner."""
        return self.result is not None and not (self.result.control or self.result.broken)

    @property
    def search_result(self) -> Result:
        """The result of a candidate that is known to be complete."""
        assert self.result is not None, f"{self.label} has no result"
        return self.result

    def to_json(self) -> dict[str, Any]:
        """Return its own fields and those of its result in one flat object, which suits `grep` and `jq`."""
        flat = asdict(self)
        result: dict[str, Any] | None = flat.pop("result")
        if result is None:
            result = dict.fromkeys(field.name for field in fields(Result))
        return flat | {"flags": list(self.flags), "control": self.control} | result

    @classmethod
    def from_json(cls, flat: dict[str, Any]) -> Self:
        result = None
        if flat["examples"]:
            result = Result(**{field.name: flat[field.name] for field in fields(Result) if field.name in flat})
        own_fields = {field.name: flat[field.name] for field in fields(cls) if field.name != "result"}
        return cls(**own_fields, result=result)


@dataclass(frozen=True)
class Proposal:
    """A harness that a run has not recorded yet. Its fields mean what a `Candidate`'s do."""

    name: str
    files: HarnessFiles
    origin: str
    hypothesis: str = ""
    status: Status = "pending"
    reason: str = ""
    flags: Sequence[str] = ()

    @property
    def accepted(self) -> bool:
        return self.status == "pending"

    def as_candidate(self, candidate_id: int = 0, iteration: int = 0) -> Candidate:
        return Candidate(
            id=candidate_id,
            name=self.name,
            iteration=iteration,
            origin=self.origin,
            hypothesis=self.hypothesis,
            status=self.status,
            reason=self.reason,
            flags=list(self.flags),
        )


def example_scores(outcomes: Iterable[Outcome]) -> dict[str, dict[str, float]]:
    """Return each example's mean score over its trials, by data set and example id."""
    trial_scores: dict[ExampleKey, list[float]] = defaultdict(list)
    for outcome in sorted(outcomes):
        trial_scores[outcome.key].append(outcome.score)
    scores: dict[str, dict[str, float]] = {}
    for (dataset, example), values in trial_scores.items():
        scores.setdefault(dataset, {})[example] = fmean(values)
    return scores


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the candidates with the best score first. A tie goes to less context, and then to the earlier one."""

    def rank(candidate: Candidate) -> tuple[float, float, int]:
        if candidate.result is None:
            return math.inf, 0, candidate.id
        # Rounding makes equal scores tie even if they were summed in another order.
        return -round(candidate.result.score, 12), candidate.result.context_tokens, candidate.id

    return sorted(candidates, key=rank)


def frontier(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the Pareto set of score against context tokens, with the best score first."""
    members = []
    least_context = math.inf
    for candidate in ranked(candidates):
        if candidate.can_win and candidate.search_result.context_tokens < least_context:
            members.append(candidate)
            least_context = candidate.search_result.context_tokens
    return members
