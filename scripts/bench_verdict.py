"""Measures how often the verdict is "gain", in simulated searches with no true gain and with one of 5 points.

python scripts/bench_verdict.py
"""

import numpy as np

from metaharness.heldout.statistics import paired_gain

SEARCHES = 1000
CANDIDATES = 20
SEARCH_SIZE = 50
EASE_SD = 2  # How much the examples differ in difficulty, as a standard deviation in logits.


def gains(test_size: int, true_gain: float, trials: int = 1) -> float:
    """Return the share of simulated searches that end in the verdict "gain".

    The seed's true score is 50%, and each candidate's is `true_gain` higher. The best on the search set is the winner.
    """
    rng = np.random.default_rng(test_size)
    candidate_ability = ability_for(true_gain, rng)
    seed_ability = 0
    abilities = np.r_[seed_ability, np.full(CANDIDATES, candidate_ability)]

    gain_verdicts = 0
    for _ in range(SEARCHES):
        search_ease = rng.normal(0, EASE_SD, SEARCH_SIZE)
        search_scores = rng.binomial(1, sigmoid(abilities[:, None] + search_ease))
        winner = search_scores.mean(axis=1).argmax()
        if winner == 0:  # The seed has won, so there is no gain to test.
            continue
        test_ease = rng.normal(0, EASE_SD, test_size)
        winner_scores = rng.binomial(trials, sigmoid(candidate_ability + test_ease)) / trials
        seed_scores = rng.binomial(trials, sigmoid(seed_ability + test_ease)) / trials
        if paired_gain([(winner_scores - seed_scores).tolist()]).verdict == "gain":
            gain_verdicts += 1
    return gain_verdicts / SEARCHES


def ability_for(true_gain: float, rng: np.random.Generator) -> float:
    """Return the ability, in logits, at which a harness scores `true_gain` more than at an ability of 0."""
    ease = rng.normal(0, EASE_SD, 100_000)
    abilities = np.linspace(0, 1, 21)
    gain_at_ability = [(sigmoid(ease + ability) - sigmoid(ease)).mean() for ability in abilities]
    return float(np.interp(true_gain, gain_at_ability, abilities))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def main() -> None:
    for size in (30, 100, 500):
        print(f"{size} test examples: {gains(size, 0):.1%} with no gain, {gains(size, 0.05):.1%} with 5 points")


if __name__ == "__main__":
    main()
