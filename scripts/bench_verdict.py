"""Measures how often the verdict is "gain" in simulated tests: with no true gain, and with one.

python scripts/bench_verdict.py [REPEATS]

The winner is fixed before its test, so the search plays no part. Each simulated test goes through the product's own
`gain_between`.
"""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from metaharness.heldout.statistics import gain_between, gain_in_metric

REPEATS = 4000
EASE_SD = 2  # How much the texts differ in difficulty, as a standard deviation in logits.
TRUE_GAINS = (0, 0.05, 0.15)

Array = NDArray[np.float64]
Labels = NDArray[np.int64]
Random = np.random.Generator
# Given the ease of each text, and a harness's ability, it draws that harness's score on each text.
ScoreTexts = Callable[[Array, float, Random], Array]


def right_or_wrong(ease: Array, ability: float, rng: Random) -> Array:
    return rng.binomial(1, sigmoid(ease + ability)).astype(float)


def three_trials(ease: Array, ability: float, rng: Random) -> Array:
    return rng.binomial(3, sigmoid(ease + ability)) / 3


def fractional(ease: Array, ability: float, rng: Random) -> Array:
    """Partial credit, which scatters about the same mean as the chance of being right."""
    mean = np.clip(sigmoid(ease + ability), 0.001, 0.999)
    return rng.beta(10 * mean, 10 * (1 - mean))


@dataclass(frozen=True)
class Design:
    """A kind of test set. A harness gets the same score on every copy of a text, as it does at temperature 0."""

    name: str
    rows: tuple[int, ...]  # Of each data set.
    score_texts: ScoreTexts = right_or_wrong
    copies: int = 1  # Of each text.
    zipf: float | None = None  # If set, rows are drawn from 1,000 texts, with a chance of 1 / rank**zipf.

    def draw_texts(self, rows: int, rng: Random) -> NDArray[np.int64]:
        """Return the number of each row's text."""
        if self.zipf is None:
            return np.arange(rows) // self.copies
        chances = 1 / np.arange(1, 1001) ** self.zipf
        _, texts = np.unique(rng.choice(1000, rows, p=chances / chances.sum()), return_inverse=True)
        return texts


DESIGNS = [
    Design("30 examples", (30,)),
    Design("100 examples", (100,)),
    Design("500 examples", (500,)),
    Design("40 texts, 15 times each", (600,), copies=15),
    Design("300 rows, Zipf exponent 1", (300,), zipf=1),
    Design("300 rows, Zipf exponent 1.5", (300,), zipf=1.5),
    Design("50 fractional scores", (50,), fractional),
    Design("100 examples, 3 trials", (100,), three_trials),
    Design("data sets of 20, 100 and 200", (20, 100, 200)),
    Design("the same, Zipf and fractional", (20, 100, 200), fractional, zipf=1),
]


def gain_rate(design: Design, true_gain: float, repeats: int = REPEATS) -> float:
    """Return the share of tests that say "gain". The baseline's true score is 50%."""
    rng = np.random.default_rng(0)
    ability = ability_for(true_gain, rng)
    gains = 0
    for _ in range(repeats):
        winner = {}
        baseline = {}
        inputs = {}
        for dataset, rows in enumerate(design.rows):
            texts = design.draw_texts(rows, rng)
            ease = rng.normal(0, EASE_SD, texts.max() + 1)
            winner[dataset] = dict(enumerate(design.score_texts(ease, ability, rng)[texts].tolist()))
            baseline[dataset] = dict(enumerate(design.score_texts(ease, 0, rng)[texts].tolist()))
            inputs |= {(dataset, row): (dataset, text) for row, text in enumerate(texts.tolist())}
        gains += gain_between([winner], [baseline], inputs).verdict == "gain"
    return gains / repeats


def gain_rate_with_rare_collapse(examples: int, collapse_chance: float, repeats: int = REPEATS) -> float:
    """Return the share of false gains where the interval's assumption fails.

    The winner is a little better on most examples, and loses 0.9 on a few. Its true gain is exactly 0.
    """
    rng = np.random.default_rng(0)
    small_gain = 0.9 * collapse_chance / (1 - collapse_chance)
    baseline = {0: dict.fromkeys(range(examples), 0.9)}
    gains = 0
    for _ in range(repeats):
        scores = np.where(rng.random(examples) < collapse_chance, 0, 0.9 + small_gain)
        gains += gain_between([{0: dict(enumerate(scores.tolist()))}], [baseline]).verdict == "gain"
    return gains / repeats


def gain_rate_in_macro_f1(examples: int, labels: int, true_gain: float, repeats: int = REPEATS) -> float:
    """Return the share of tests that say "gain" in macro-F1. The labels' shares follow a Zipf law.

    `true_gain` is in accuracy. A wrong answer is a label drawn at random.
    """
    rng = np.random.default_rng(0)
    ability = ability_for(true_gain, rng)
    shares = 1 / np.arange(1, labels + 1)
    inputs = {(0, row): row for row in range(examples)}
    gains = 0
    for _ in range(repeats):
        targets = rng.choice(labels, examples, p=shares / shares.sum())
        ease = rng.normal(0, EASE_SD, examples)
        winner = np.where(right_or_wrong(ease, ability, rng), targets, rng.choice(labels, examples))
        baseline = np.where(right_or_wrong(ease, 0, rng), targets, rng.choice(labels, examples))
        gains += gain_in_metric(partial(macro_f1_gain, targets, winner, baseline), inputs).verdict == "gain"
    return gains / repeats


def macro_f1_gain(targets: Labels, winner: Labels, baseline: Labels, examples: Collection[tuple[int, int]]) -> float:
    rows = np.array([row for _, row in examples], int)
    return macro_f1(targets[rows], winner[rows]) - macro_f1(targets[rows], baseline[rows])


def macro_f1(targets: Labels, answers: Labels) -> float:
    """Return what the product's metric does. scikit-learn would take an hour over all these simulations."""
    size = 1 + max(targets.max(), answers.max())
    wanted = np.bincount(targets, minlength=size)
    given = np.bincount(answers, minlength=size)
    right = np.bincount(targets[targets == answers], minlength=size)
    return float((2 * right[wanted > 0] / (wanted + given)[wanted > 0]).mean())


def ability_for(true_gain: float, rng: Random) -> float:
    """Return the ability, in logits, at which a harness scores `true_gain` more than at an ability of 0."""
    ease = rng.normal(0, EASE_SD, 100_000)
    abilities = np.linspace(0, 2, 21)
    gain_at_ability = [(sigmoid(ease + ability) - sigmoid(ease)).mean() for ability in abilities]
    return float(np.interp(true_gain, gain_at_ability, abilities))


def sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-logits))


def main(repeats: int) -> None:
    print(f"{'true gain, in points':32}" + "".join(f"{100 * gain:8.0f}" for gain in TRUE_GAINS))
    for design in DESIGNS:
        print(f"{design.name:32}" + "".join(f"{gain_rate(design, gain, repeats):8.1%}" for gain in TRUE_GAINS))
    for examples, labels in ((100, 10), (150, 77)):
        rates = [gain_rate_in_macro_f1(examples, labels, gain, repeats) for gain in TRUE_GAINS]
        print(f"{f'macro-F1, {examples} rows, {labels} labels':32}" + "".join(f"{rate:8.1%}" for rate in rates))
    for examples in (50, 200, 1000):
        rate = gain_rate_with_rare_collapse(examples, 0.02, repeats)
        print(f"{f'2% collapse, {examples} examples':32}{rate:8.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else REPEATS)
