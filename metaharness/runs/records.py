"""What a run records about examples and candidates, and how candidates are ranked."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from statistics import fmean
from typing import Any, Literal, NamedTuple, Self

from metaharness.runs.harness_files import HarnessFiles

ExampleKey = tuple[str, str]  # The name of a data set, and the id of an example in it.

CostAxis = Literal["context_tokens", "tokens", "calls", "usd", "seconds"]


class LeastSaving(NamedTuple):
    """A saving is progress only if it is at least this share of the cost, and this amount."""

    share: float
    amount: float


LEAST_SAVINGS: dict[CostAxis, LeastSaving] = {
    "context_tokens": LeastSaving(0.02, 1),
    "tokens": LeastSaving(0.02, 1),
    "calls": LeastSaving(0.02, 0),
    "usd": LeastSaving(0.02, 0),
    "seconds": LeastSaving(0.1, 0.01),  # Times scatter more than counts do.
}

Status = Literal[
    "pending",  # It is valid, and waits for its evaluation.
    "complete",  # It has been scored on the whole search set.
    "partial",  # Racing, or a rival optimiser, stopped it early.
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
    provider_failed: bool = False  # Whether the provider kept failing on one of its requests, while others succeeded.
    seconds: float | None = field(default=None, compare=False)  # The first release recorded none.
    usd: float | None = field(default=None, compare=False)  # It is None if the model has no known price.
    metrics: dict[str, float] = field(default_factory=dict, compare=False)  # The grader's named figures.
    dropped: Sequence[str] = field(default=(), compare=False)  # Parameters that the provider lacks.

    @property
    def key(self) -> ExampleKey:
        return self.dataset, self.example

    def cost(self, axis: CostAxis) -> float:
        if axis == "tokens":
            return self.context_tokens + self.completion_tokens
        return getattr(self, axis) or 0


@dataclass(frozen=True)
class Result:
    """The figures of one harness on one split."""

    score: float  # The mean of `scores`.
    scores: dict[str, float]  # The score on each data set.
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
    provider_failed: int = 0
    seconds: float | None = None  # The mean of a trial.
    seconds_p95: float | None = None  # 95% of the trials took no longer.
    usd: float | None = None  # The mean of a trial.
    metric: str = "mean"  # What `scores` are.
    metric_error: str = ""  # If the user's metric failed on these answers, which then score 0.
    metrics: dict[str, float] = field(default_factory=dict)  # The mean of each named figure, where it was given.
    dropped: list[str] = field(default_factory=list)
    must_pass_failed: list[str] = field(default_factory=list)  # The ids of those cases.

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], learning_calls: int = 0, learning_tokens: int = 0) -> Self:
        scores = {dataset: fmean(by_example.values()) for dataset, by_example in example_scores(outcomes).items()}
        seconds = sorted(outcome.seconds for outcome in outcomes if outcome.seconds is not None)
        dollars = [outcome.usd for outcome in outcomes if outcome.usd is not None]
        figures: dict[str, list[float]] = defaultdict(list)
        for outcome in outcomes:
            for name, value in outcome.metrics.items():
                figures[name].append(value)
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
            provider_failed=sum(outcome.provider_failed for outcome in outcomes),
            seconds=round(fmean(seconds), 4) if seconds else None,
            seconds_p95=seconds[math.ceil(0.95 * len(seconds)) - 1] if seconds else None,
            usd=round(fmean(dollars), 12) if dollars else None,
            metrics={name: fmean(values) for name, values in figures.items()},
            dropped=sorted({name for outcome in outcomes for name in outcome.dropped}),
        )

    def cost(self, axis: CostAxis) -> float:
        """Return the mean cost of a trial. One that was not recorded counts as the highest."""
        if axis == "tokens":
            return self.context_tokens + self.completion_tokens
        if axis == "calls":
            return self.calls / (self.examples * self.trials)
        cost: float | None = getattr(self, axis)
        return math.inf if cost is None else cost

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
    parents: Sequence[int] = ()  # The ids of the candidates that it was made from.
    lead_held: bool | None = None  # If it took the lead and was checked: whether that held on the select split.
    # These two come from the run's `Objective`.
    cost_axis: CostAxis = "context_tokens"
    barred: str = ""  # Why the user's limits or must-pass cases rule it out as the winner.

    @property
    def cost(self) -> float:
        return self.search_result.cost(self.cost_axis)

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
        """Whether it works and calls the model, as the baseline and the winner must. It may still be `barred`."""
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
        return flat | {"flags": list(self.flags), "parents": list(self.parents), "control": self.control} | result

    @classmethod
    def from_json(cls, flat: dict[str, Any]) -> Self:
        result = None
        if flat["examples"]:
            result = Result(**{field.name: flat[field.name] for field in fields(Result) if field.name in flat})
        own_fields = {field.name: flat[field.name] for field in fields(cls) if field.name in flat}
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
    parents: Sequence[int] = ()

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
            parents=list(self.parents),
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


def is_clearly_cheaper(cost: float, than: float, axis: CostAxis) -> bool:
    least = LEAST_SAVINGS[axis]
    return cost < than and cost <= than * (1 - least.share) and cost <= than - least.amount


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the candidates with the best score first. A tie goes to a clearly cheaper one, or else to the earliest."""
    by_score: dict[float, list[Candidate]] = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: candidate.id):
        # Rounding makes equal scores tie even if they were summed in another order.
        by_score[round(candidate.result.score, 12) if candidate.result else -math.inf].append(candidate)

    without_score = by_score.pop(-math.inf, [])
    best_first = []
    for score in sorted(by_score, reverse=True):
        tied = by_score[score]
        least_cost = min(candidate.cost for candidate in tied)
        first = next(
            candidate for candidate in tied if not is_clearly_cheaper(least_cost, candidate.cost, candidate.cost_axis)
        )
        others = [candidate for candidate in tied if candidate is not first]
        best_first += [first, *sorted(others, key=lambda candidate: candidate.cost)]
    return best_first + without_score


def frontier(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the Pareto set of score against cost, with the best score first.

    Candidates that are barred from winning are left out, unless all are.
    """
    working = [candidate for candidate in candidates if candidate.can_win]
    allowed = [candidate for candidate in working if not candidate.barred]
    members: list[Candidate] = []
    for candidate in ranked(allowed or working):
        if not members or is_clearly_cheaper(candidate.cost, members[-1].cost, candidate.cost_axis):
            members.append(candidate)
    return members
