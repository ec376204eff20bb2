"""The gain of one harness over another, and its confidence interval.

One method serves for right-or-wrong and fractional scores, repeated inputs, several trials and several data sets.
A metric of a whole split, such as macro-F1, is brought to it by the jackknife.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple

from metaharness.data.dataset import Dataset
from metaharness.data.splits import comparable
from metaharness.runs.records import ExampleKey

Z_95 = NormalDist().inv_cdf(0.975)  # For a two-sided 95% interval.
_Z_POWER = NormalDist().inv_cdf(0.8)  # For finding a true gain four times in five.
_ASSUMED_DISAGREEMENT = 0.25  # The share of examples on which two harnesses are taken to differ.
_ROUNDING = 1e-12
_MAX_JACKKNIFE_UNITS = 200  # More are pooled, since a metric has to be computed for each.

# One harness's score on each example, by data set and example id. An example's trials are averaged.
Scores = Mapping[str, Mapping[str, float]]
# For each example, a value that is the same for all examples with the same input.
Inputs = Mapping[ExampleKey, Hashable]


@dataclass(frozen=True)
class Gain:
    """A difference in score, with the two ends of its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> Literal["gain", "no clear gain", "loss"]:
        if self.low > 0:
            return "gain"
        if self.high < 0:
            return "loss"
        return "no clear gain"


class Unit(NamedTuple):
    """All the examples that have one input. A harness tends to get them right or wrong together, so they count once."""

    weight: float  # Their share of the score. The weights of all units add up to 1.
    difference: float  # Their mean difference in score between the two harnesses.


def inputs_of(datasets: Iterable[Dataset], split: str) -> Inputs:
    return {
        (dataset.name, item.id): comparable(item.whole_input) for dataset in datasets for item in dataset.items(split)
    }


def gain_between(new: Sequence[Scores], old: Sequence[Scores], inputs: Inputs | None = None) -> Gain:
    """Return the gain of one harness over another. Each has one `Scores` for each model that it was tested on.

    An example counts with its mean over the models, and only if all have a score for it. Without `inputs`, all
    examples are taken to differ.
    """
    differences: dict[str, dict[str, float]] = defaultdict(dict)
    for dataset, examples in new[0].items():
        for example in examples:
            if all(example in scores.get(dataset, {}) for scores in [*new, *old]):
                new_score = fmean(scores[dataset][example] for scores in new)
                differences[dataset][example] = new_score - fmean(scores[dataset][example] for scores in old)

    weights: dict[Hashable, float] = defaultdict(float)
    weighted_differences: dict[Hashable, float] = defaultdict(float)
    for dataset, by_example in differences.items():
        weight = 1 / len(by_example) / len(differences)  # The score is a mean over the data sets of each one's mean.
        for example, difference in by_example.items():
            unit = inputs[dataset, example] if inputs else (dataset, example)
            weights[unit] += weight
            weighted_differences[unit] += weight * difference
    return paired_gain([Unit(weight, weighted_differences[unit] / weight) for unit, weight in weights.items()])


def gain_in_metric(difference_on: Callable[[Collection[ExampleKey]], float], inputs: Inputs) -> Gain:
    """Return the gain in a metric of the whole split. `difference_on` computes that gain on some of the examples.

    A unit's own difference is its jackknife pseudo-value, which follows from the gain without that unit. For the mean
    of the scores, it would be exactly the unit's difference in score.
    """
    distinct_inputs = {text: number for number, text in enumerate(dict.fromkeys(inputs.values()))}
    unit_of = {example: distinct_inputs[text] % _MAX_JACKKNIFE_UNITS for example, text in inputs.items()}
    dataset_sizes = Counter(dataset for dataset, _ in inputs)
    weights: dict[int, float] = defaultdict(float)
    for (dataset, _), unit in unit_of.items():
        weights[unit] += 1 / dataset_sizes[dataset] / len(dataset_sizes)

    difference = difference_on(inputs)
    influences = {}
    for unit, weight in weights.items():
        others = [example for example in inputs if unit_of[example] != unit]
        influences[unit] = (1 - weight) * (difference - difference_on(others))
    bias = sum(influences.values())  # It is taken out, so that the units' mean is the gain that was measured.
    return paired_gain(
        [Unit(weight, difference + influences[unit] / weight - bias) for unit, weight in weights.items()]
    )


def paired_gain(units: Sequence[Unit]) -> Gain:
    """Return the weighted mean difference, with a score interval.

    The interval holds each true gain `g` that a test does not reject. That test accepts `g` where

        (sum of w * (d - g)) ** 2  <=  z ** 2 * (sum of (w * (d - g)) ** 2 + caution)

    for units of weight `w` and difference `d`. With g = 0 and right-or-wrong scores, that is McNemar's test. The
    variance is taken about `g` and not about the mean, so a single heavy unit cannot make a gain look certain.

    `caution` stands for one imagined win and one imagined loss, as large as the largest difference that was seen.
    Without it, a few units that happen to agree would look like certainty.
    """
    if not units:
        return Gain(0.0, -1.0, 1.0)
    mean = math.fsum(unit.weight * unit.difference for unit in units)
    if abs(mean) < _ROUNDING:
        mean = 0.0
    largest_difference = max(abs(unit.difference) for unit in units)
    if largest_difference < _ROUNDING:
        largest_difference = 1
    squared_weights = sum(unit.weight**2 for unit in units)
    caution = 2 * largest_difference**2 * squared_weights / len(units)

    # With the squares multiplied out, the test accepts `g` where a * g**2 - 2 * b * g + c <= 0.
    a = 1 - Z_95**2 * squared_weights
    b = mean - Z_95**2 * sum(unit.weight**2 * unit.difference for unit in units)
    c = mean**2 - Z_95**2 * (sum((unit.weight * unit.difference) ** 2 for unit in units) + caution)
    if a <= 0:  # The weight lies on fewer than four units, from which nothing can be told.
        return Gain(mean, -1.0, 1.0)
    half_width = math.sqrt(max(0, b**2 - a * c))
    return Gain(mean, max(-1.0, (b - half_width) / a), min(1.0, (b + half_width) / a))


def exceeds_standard_error(gain: Gain) -> bool:
    """Return whether a gain is more than one standard error, which is the step of the parameter-free Ladder."""
    standard_error = (gain.high - gain.low) / (2 * Z_95)
    return gain.mean > standard_error


def smallest_detectable_gain(datasets: Sequence[Dataset], split: str) -> float:
    """Return the smallest true gain that a split detects with a power of 80%."""
    weights: dict[Hashable, float] = defaultdict(float)
    for dataset in datasets:
        for item in dataset.items(split):
            weights[comparable(item.whole_input)] += 1 / len(dataset.items(split)) / len(datasets)
    standard_error = math.sqrt(_ASSUMED_DISAGREEMENT * sum(weight**2 for weight in weights.values()))
    return min(1.0, (Z_95 + _Z_POWER) * standard_error)
