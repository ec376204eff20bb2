"""Simulates searches by a proposer that overfits, with the check on leads and without it, at equal evaluations.

python scripts/bench_ladder.py [REPEATS]

A candidate has a true ability. On each example it has its parent's luck, or with some chance a new draw. A proposal is
either an honest change, or it fits a few of its parent's misses on the search set and is slightly worse elsewhere.
The check's evaluations on the select split come out of the same budget. Both searches end with the usual selection.
"""

import sys
from dataclasses import dataclass

import numpy as np

from metaharness.heldout.statistics import Scores, exceeds_standard_error, gain_between

SEARCH_EXAMPLES = 100
SELECT_EXAMPLES = 60  # The default splits have these proportions.
FULL_EVALUATIONS = 30  # The budget, in evaluations of the whole search set.
FINALISTS = 3
EASE_SD = 2  # All of these are in logits, where 0.07 is about one point of score.
HONEST_CHANGE = (0.0, 0.25)  # The mean and the standard deviation.
OVERFIT_CHANGE = (-0.1, 0.05)
MISSES_FITTED = 6
NEW_LUCK = 0.25
POPULATION_EASE = np.random.default_rng(0).normal(0, EASE_SD, 5000)


@dataclass
class Harness:
    ability: float
    luck: np.ndarray  # On the search examples, and then on the select examples.
    fitted: np.ndarray  # The search examples that it gets right by rote.
    search_scores: np.ndarray
    select_scores: np.ndarray
    lead_held: bool | None = None
    is_scored_on_select: bool = False

    @property
    def select_scores_by_example(self) -> Scores:
        return {"set": {str(number): float(score) for number, score in enumerate(self.select_scores)}}

    @property
    def true_points(self) -> float:
        return 100 * float(sigmoid(self.ability + POPULATION_EASE).mean())


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


class Simulation:
    def __init__(self, seed: int, overfit_share: float) -> None:
        self.rng = np.random.default_rng(seed)
        self.overfit_share = overfit_share
        self.ease = self.rng.normal(0, EASE_SD, SEARCH_EXAMPLES + SELECT_EXAMPLES)
        self.harnesses = [self.harness(0, self.rng.random(len(self.ease)), np.zeros(SEARCH_EXAMPLES, bool))]
        self.evaluations = SEARCH_EXAMPLES

    def harness(self, ability: float, luck: np.ndarray, fitted: np.ndarray) -> Harness:
        is_right = luck < sigmoid(ability + self.ease)
        return Harness(ability, luck, fitted, is_right[:SEARCH_EXAMPLES] | fitted, is_right[SEARCH_EXAMPLES:])

    def ranked(self, *, trusted_only: bool) -> list[Harness]:
        harnesses = [harness for harness in self.harnesses if not (trusted_only and harness.lead_held is False)]
        return sorted(harnesses, key=lambda harness: -harness.search_scores.sum())

    def propose(self, parent: Harness) -> None:
        fitted = parent.fitted.copy()
        overfits = self.rng.random() < self.overfit_share
        if overfits:
            fitted[self.rng.permutation(np.flatnonzero(~parent.search_scores))[:MISSES_FITTED]] = True
        ability = parent.ability + self.rng.normal(*(OVERFIT_CHANGE if overfits else HONEST_CHANGE))
        luck = np.where(self.rng.random(len(self.ease)) < NEW_LUCK, self.rng.random(len(self.ease)), parent.luck)
        self.harnesses.append(self.harness(ability, luck, fitted))
        self.evaluations += SEARCH_EXAMPLES

    def check_lead(self) -> None:
        """Do what `heldout.ladder` does."""
        leader = self.ranked(trusted_only=True)[0]
        to_beat = next((harness for harness in self.ranked(trusted_only=True) if harness.lead_held), self.harnesses[0])
        if leader is to_beat:
            return
        self.evaluations += SELECT_EXAMPLES * sum(not harness.is_scored_on_select for harness in (leader, to_beat))
        leader.is_scored_on_select = True
        to_beat.is_scored_on_select = True
        gain = gain_between([leader.select_scores_by_example], [to_beat.select_scores_by_example])
        leader.lead_held = exceeds_standard_error(gain)

    def finalists(self) -> list[Harness]:
        held = [harness for harness in self.harnesses if harness.lead_held]
        return [*self.ranked(trusted_only=False)[:FINALISTS], *held, self.harnesses[0]]

    def evaluations_with_selection(self) -> int:
        unscored = {id(harness) for harness in self.finalists() if not harness.is_scored_on_select}
        return self.evaluations + SELECT_EXAMPLES * len(unscored)

    def true_gain_of_winner(self, *, checks_leads: bool, heeds_checks: bool) -> float:
        """A proposer builds on the leader. One that heeds the checks passes over a leader whose lead did not hold."""
        while self.evaluations_with_selection() + SEARCH_EXAMPLES / 2 < FULL_EVALUATIONS * SEARCH_EXAMPLES:
            self.propose(self.ranked(trusted_only=heeds_checks)[0])
            if checks_leads:
                self.check_lead()
        winner = max(self.finalists(), key=lambda harness: harness.select_scores.sum())
        return winner.true_points - self.harnesses[0].true_points


ARMS = {
    "no check": {"checks_leads": False, "heeds_checks": False},
    "check, heeded": {"checks_leads": True, "heeds_checks": True},
    "check, ignored": {"checks_leads": True, "heeds_checks": False},
}


def true_gains(overfit_share: float, arm: str, repeats: int) -> np.ndarray:
    return np.array([Simulation(seed, overfit_share).true_gain_of_winner(**ARMS[arm]) for seed in range(repeats)])


def main() -> None:
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(f"{'proposals that overfit':24}" + "".join(f"{arm:>18}" for arm in ARMS))
    for overfit_share in (0, 0.1, 0.25, 0.5, 0.75):
        by_arm = [true_gains(overfit_share, arm, repeats) for arm in ARMS]
        cells = [f"{gains.mean():+.1f} ± {gains.std() / repeats**0.5:.1f}" for gains in by_arm]
        print(f"{overfit_share:<24.0%}" + "".join(f"{cell:>18}" for cell in cells))


if __name__ == "__main__":
    main()
