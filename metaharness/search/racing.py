"""Racing: the order in which a candidate meets the search examples, and when it is too far behind to go on.

Earlier scores are fitted with a Rasch model, in which the chance that a candidate gets an example right is
`sigmoid(ability of the candidate + ease of the example)`.
"""

import asyncio
import math
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray

from metaharness.runs.records import CostAxis, ExampleKey, Outcome
from metaharness.storage import digest

Array = NDArray[np.float64]
ScoreBatch = Callable[[Sequence[ExampleKey]], Awaitable[Sequence[Outcome]]]

MIN_CHANCE_TO_CONTINUE = 0.3  # A candidate is stopped when its chance of matching its opponent is less.
COST_STEP = 1.5  # A candidate is raced only against harnesses that cost at most this many times what it does.
BATCH_SIZE = 4
LEAST_BATCHES_IN_FLIGHT = 2

# The priors of the Rasch model, as standard deviations in logits.
_ABILITY_SD = 3.0
_EASE_SD = 2.0
_NEWTON_STEPS = 12

# The priors on a new candidate, relative to its opponent, which is the member of the frontier that it must match.
_ABILITY_SHIFT_SD = 0.5  # How far its ability is from the opponent's, in logits.
_SHARED_LUCK_MEAN = 0.3  # How much it shares of the opponent's luck, which is a score less its prediction.
_SHARED_LUCK_SD = 0.4


@dataclass(frozen=True)
class ExampleScores:
    """A candidate's score and cost on each example that it has met, as means over the trials."""

    name: str
    scores: Mapping[ExampleKey, float]
    costs: Mapping[ExampleKey, float]

    @classmethod
    def of(cls, name: str, outcomes: Iterable[Outcome], axis: CostAxis = "context_tokens") -> Self:
        by_example: dict[ExampleKey, list[Outcome]] = defaultdict(list)
        for outcome in outcomes:
            by_example[outcome.key].append(outcome)
        scores = {key: fmean(trial.score for trial in trials) for key, trials in by_example.items()}
        costs = {key: fmean(trial.cost(axis) for trial in trials) for key, trials in by_example.items()}
        return cls(name, scores, costs)

    def lead_over(self, other: "ExampleScores") -> float:
        """Return how many more examples this candidate got right than the other, among those that it has met."""
        return sum(score - other.scores[key] for key, score in self.scores.items())


class Race:
    def __init__(
        self,
        examples: Sequence[ExampleKey],
        earlier: Sequence[ExampleScores],
        frontier: Sequence[ExampleScores],
        seed: int,
    ) -> None:
        """`earlier` has every earlier candidate, complete or not. `frontier` is among them, with the best first."""
        self._examples = sorted(examples, key=lambda key: digest(seed, key))  # A shuffle, which breaks later ties.
        self._frontier = frontier
        sizes = Counter(dataset for dataset, _ in examples)
        # Each example's weight in the search score, which is a mean over the data sets of each one's mean.
        self._weights = np.array([1 / sizes[dataset] / len(sizes) for dataset, _ in self._examples])
        # A row for each example and a column for each data set, true where the example belongs to it.
        self._in_dataset = np.array([[dataset == name for name in sorted(sizes)] for dataset, _ in self._examples])

        abilities, ease = _fit_rasch_model(np.array([self._as_array(candidate.scores) for candidate in earlier]))
        self._expected_scores = {
            candidate.name: _sigmoid(ability + ease) for candidate, ability in zip(earlier, abilities, strict=True)
        }

    def batches(self) -> list[list[ExampleKey]]:
        """Return the examples in batches. Those on which the leader's predicted score is nearest 0.5 come first.

        Each batch draws evenly from the data sets, and from the leader's hits and misses.
        """
        leader = self._frontier[0]
        expected = self._expected_scores[leader.name]
        uncertainty = np.round(expected * (1 - expected), 9)
        most_uncertain_first = [self._examples[index] for index in np.argsort(-uncertainty, kind="stable")]

        group_sizes: Counter[tuple[str, bool]] = Counter()
        position_in_group = {}
        for key in most_uncertain_first:
            dataset, _ = key
            group = (dataset, leader.scores[key] > 0.5)
            position_in_group[key] = group_sizes[group]
            group_sizes[group] += 1
        order = sorted(most_uncertain_first, key=position_in_group.__getitem__)

        return [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]

    async def run(self, score_batch: ScoreBatch, axis: CostAxis, batches_in_flight: int) -> ExampleScores | None:
        """Have batches scored until the candidate is beaten, and return who has beaten it, if any.

        Further batches are under way while one is awaited, so the model never waits for a decision. If the candidate
        is behind, no more are started, and it is stopped if it is still behind when those are in. Decisions follow
        the order of the batches and not of their replies, so they do not depend on timing.
        """
        unstarted = deque(self.batches())
        in_flight: deque[asyncio.Future[Sequence[Outcome]]] = deque()
        outcomes: list[Outcome] = []
        beaten_by = None
        try:
            while in_flight or (unstarted and beaten_by is None):
                while unstarted and beaten_by is None and len(in_flight) < batches_in_flight:
                    in_flight.append(asyncio.ensure_future(score_batch(unstarted.popleft())))
                outcomes += await in_flight[0]
                in_flight.popleft()
                # A harness that calls no model costs nothing to finish, and its whole score is wanted as a control.
                if any(outcome.calls for outcome in outcomes):
                    beaten_by = self.beaten_by(ExampleScores.of("", outcomes, axis))
        finally:
            for batch in in_flight:
                batch.cancel()
            await asyncio.gather(*in_flight, return_exceptions=True)
        return beaten_by

    def beaten_by(self, candidate: ExampleScores) -> ExampleScores | None:
        """Return the candidate's opponent, if it is unlikely to match that.

        The opponent is the best member of the frontier that is within a step of the candidate's cost.
        """
        is_scored = ~np.isnan(self._as_array(candidate.scores))
        scored_by_dataset = self._in_dataset[is_scored].sum(axis=0)
        needed_by_dataset = np.minimum(2, self._in_dataset.sum(axis=0))  # A variance needs two examples.
        if is_scored.all() or (scored_by_dataset < needed_by_dataset).any():
            return None
        for member in self._frontier:  # The first has the best score.
            if self._is_within_a_cost_step(member, candidate):
                return member if self._chance_of_matching(candidate, member) < MIN_CHANCE_TO_CONTINUE else None
        return None

    def _is_within_a_cost_step(self, member: ExampleScores, candidate: ExampleScores) -> bool:
        """Return whether the member surely costs no more than `COST_STEP` times what the candidate does."""
        extra_costs = COST_STEP * self._as_array(candidate.costs) - self._as_array(member.costs)
        total = 0.0
        variance = 0.0
        for in_this_dataset in self._in_dataset.T:
            known = extra_costs[in_this_dataset & ~np.isnan(extra_costs)]
            size = in_this_dataset.sum()
            total += size * known.mean()
            variance += size**2 * known.var() / len(known)
        return bool(total >= 2 * math.sqrt(variance))

    def _chance_of_matching(self, candidate: ExampleScores, member: ExampleScores) -> float:
        """Return the chance that the candidate's score on all examples would reach that of a member of the frontier.

        This is a Bayesian linear regression. It explains how the candidate's scores differ from the member's expected
        ones by a shift in ability on each data set, and by the member's own luck, which a candidate that was derived
        from it partly shares. The posterior then predicts the examples that are left.
        """
        scores = self._as_array(candidate.scores)
        member_scores = self._as_array(member.scores)
        expected = self._expected_scores[member.name]
        noise_variance = expected * (1 - expected)  # This is also the slope of the sigmoid.
        is_scored = ~np.isnan(scores)

        dataset_count = self._in_dataset.shape[1]
        features = np.column_stack([self._in_dataset * noise_variance[:, None], member_scores - expected])
        prior_mean = [0.0] * dataset_count + [_SHARED_LUCK_MEAN]
        prior_precision = np.diag([1 / dataset_count / _ABILITY_SHIFT_SD**2] * dataset_count + [_SHARED_LUCK_SD**-2])

        weighted_features = features[is_scored].T / noise_variance[is_scored]
        covariance = np.linalg.inv(prior_precision + weighted_features @ features[is_scored])
        coefficients = covariance @ (prior_precision @ prior_mean + weighted_features @ (scores - expected)[is_scored])

        predicted_scores = np.where(is_scored, scores, expected + features @ coefficients)
        lead = self._weights @ (predicted_scores - member_scores)
        features_left = self._weights[~is_scored] @ features[~is_scored]
        lead_variance = (
            features_left @ covariance @ features_left + self._weights[~is_scored] ** 2 @ noise_variance[~is_scored]
        )
        return NormalDist().cdf(lead / math.sqrt(lead_variance))

    def _as_array(self, values: Mapping[ExampleKey, float]) -> Array:
        """Return values in the order of the examples, with NaN for an example that has none."""
        return np.array([values.get(key, np.nan) for key in self._examples], float)


def _fit_rasch_model(scores: Array) -> tuple[Array, Array]:
    """Return each candidate's ability and each example's ease.

    `scores` has a row for each candidate and a column for each example, with NaN where the two have not met.
    """
    abilities = np.zeros(scores.shape[0])
    ease = np.zeros(scores.shape[1])
    known = ~np.isnan(scores)

    def newton_step(values: Array, axis: int, prior_sd: float) -> Array:
        expected = _sigmoid(abilities[:, None] + ease)
        gradient = np.nansum(scores - expected, axis) - values / prior_sd**2
        curvature = (known * expected * (1 - expected)).sum(axis) + prior_sd**-2
        return np.asarray(np.clip(gradient / curvature, -1, 1))

    for _ in range(_NEWTON_STEPS):
        abilities += newton_step(abilities, axis=1, prior_sd=_ABILITY_SD)
        ease += newton_step(ease, axis=0, prior_sd=_EASE_SD)
    return abilities, ease


def _sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits)))
