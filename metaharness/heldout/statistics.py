"""The gain of one harness over another, and its confidence interval."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Literal

_Z_95 = NormalDist().inv_cdf(0.975)  # For a two-sided 95% interval.
_Z_POWER = NormalDist().inv_cdf(0.8)  # For finding a true gain four times in five.
_ASSUMED_DISAGREEMENT = 0.25  # The share of examples on which two harnesses are taken to differ.

# One harness's score on each example, by data set and example id.
Scores = Mapping[str, Mapping[str, float]]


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


def gain_between(new: Sequence[Scores], old: Sequence[Scores]) -> Gain:
    """Return the gain of one harness over another. Each has one `Scores` for each model that it was tested on.

    An example counts once, with its mean over the models.
    """

    def mean_over_models(harness: Sequence[Scores], dataset: str, example: str) -> float:
        return fmean(scores[dataset][example] for scores in harness)

    differences = [
        [mean_over_models(new, dataset, example) - mean_over_models(old, dataset, example) for example in examples]
        for dataset, examples in new[0].items()
    ]
    return paired_gain(differences)


def paired_gain(differences_by_dataset: Sequence[Sequence[float]]) -> Gain:
    """Return the mean, over the data sets, of each one's mean difference in score on an example.

    The interval is the adjusted Wald interval of Bonett and Price. It adds one imagined win and one imagined loss,
    which the data sets share. Without those, a few examples that happen to agree would look like certainty.
    """
    dataset_count = len(differences_by_dataset)
    imagined_examples = 2 / dataset_count  # For each data set. They add 0 to its sum, and 1 each to its sum of squares.
    centre = 0.0
    variance = 0.0
    for differences in differences_by_dataset:
        size = len(differences) + imagined_examples
        mean = sum(differences) / size
        mean_square = (sum(difference * difference for difference in differences) + imagined_examples) / size
        centre += mean / dataset_count
        variance += (mean_square - mean**2) / size / dataset_count**2

    gain = fmean(fmean(differences) for differences in differences_by_dataset)
    margin = _Z_95 * math.sqrt(variance)
    # The interval is widened to hold the measured gain, and kept within what a difference of scores can be.
    low = max(-1.0, min(gain, centre - margin))
    high = min(1.0, max(gain, centre + margin))
    return Gain(gain, low, high)


def smallest_detectable_gain(sizes: Sequence[int]) -> float:
    """Return the smallest true gain that data sets of these sizes detect with a power of 80%."""
    standard_error = math.sqrt(_ASSUMED_DISAGREEMENT * sum(1 / size for size in sizes)) / len(sizes)
    return min(1.0, (_Z_95 + _Z_POWER) * standard_error)
