"""Racing beside full evaluation, and beside a random subsample of the same cost.

python scripts/bench_racing.py              simulated searches
python scripts/bench_racing.py RUN ...      the score tables of runs that were made with racing=false
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaharness.loop.racing import Race, Runner
from metaharness.loop.tryout import runner_of
from metaharness.runs.experience import read_outcomes
from metaharness.runs.history import History
from metaharness.runs.records import Key

REPEATS = 200
# Candidates, examples, candidates in an iteration, the first and last mean, the spread, and the seed.
SEARCHES = {
    "40 x 130": (40, 130, 2, 0.40, 0.50, 0.05, 0.40),
    "109 x 250": (109, 250, 3, 0.34, 0.37, 0.02, 0.34),
    "10 x 178": (10, 178, 1, 0.61, 0.61, 0.04, 0.64),
}


@dataclass(frozen=True)
class Table:
    iterations: Sequence[Sequence[Runner]]  # The seeds first.
    truth: dict[str, float]


def simulated(shape: tuple, chance: np.random.Generator, shared_luck: float = 0) -> Table:
    """Examples' difficulties have a deviation of 2 logits. All candidates cost the same."""
    count, size, each, first, last, spread, seed = shape
    truth = np.r_[seed, np.linspace(first, last, count) + chance.normal(0, spread, count)]
    ease, grid = chance.normal(0, 2, size), np.linspace(-4, 4, 81)
    abilities = np.interp(truth, (1 / (1 + np.exp(-grid[:, None] - ease))).mean(1), grid)
    luck = np.where(
        chance.random((count + 1, size)) < shared_luck, chance.random(size), chance.random((count + 1, size))
    )
    keys = [("set", str(at)) for at in range(size)]
    runners = [
        Runner(str(at), dict(zip(keys, row.tolist(), strict=True)), dict.fromkeys(keys, 1))
        for at, row in enumerate(1.0 * (luck < 1 / (1 + np.exp(-abilities[:, None] - ease))))
    ]
    iterations = [runners[:1], *(runners[at : at + each] for at in range(1, count + 1, each))]
    return Table(iterations, {str(at): value for at, value in enumerate(truth)})


def recorded(path: Path) -> Table:
    run = History(path)
    kept = [each for each in run.candidates.values() if each.can_win]
    runners = {each.id: runner_of(each.label, read_outcomes(run.experience.folder(each))) for each in kept}
    iterations = [[runners[c.id] for c in kept if c.iteration == number] for number in [0, *run.iterations]]
    return Table(iterations, {each.label: each.result.score for each in kept})


def part(runner: Runner, keys: Sequence[Key]) -> Runner:
    return Runner(runner.name, {key: runner.scores[key] for key in keys}, {key: runner.contexts[key] for key in keys})


def frontier(runners: Iterable[Runner]) -> list[Runner]:
    kept: list[Runner] = []
    for each in sorted(runners, key=lambda each: (-sum(each.scores.values()), sum(each.contexts.values()))):
        kept += [each] * (not kept or sum(each.contexts.values()) < sum(kept[-1].contexts.values()))
    return kept


def measure(table: Table, seed: int) -> tuple[float, float, float, float]:
    """The proposals' evaluations in full and when raced, and the points that racing and a subsample lose."""
    seeds, *iterations = table.iterations
    keys, past, everyone = list(seeds[0].scores), list(seeds), [each for one in table.iterations for each in one]
    for iteration in iterations:
        race = Race(keys, past, frontier(each for each in past if len(each.scores) == len(keys)), seed)
        for runner in iteration:
            met: list[Key] = []
            for batch in race.batches():
                if race.beaten_by(so_far := part(runner, met := met + batch)):
                    break
            past.append(so_far)
    full, raced = (sum(len(each.scores) for each in runners[len(seeds) :]) for runners in (everyone, past))
    sample = [keys[at] for at in np.random.default_rng(seed).permutation(len(keys))[: round(len(keys) * raced / full)]]
    fields = everyone, [each for each in past if len(each.scores) == len(keys)], [part(e, sample) for e in everyone]
    best, ours, sampled = (100 * table.truth[frontier(field)[0].name] for field in fields)
    return full, raced, best - ours, best - sampled


def summarise(name: str, tables: Iterable[Table]) -> tuple[float, float]:
    results = np.array([measure(table, seed) for seed, table in enumerate(tables)])
    (full, raced, lost, sampled), error = results.mean(0), results[:, 2].std() / len(results) ** 0.5
    print(
        f"{name}: {full / raced:.2f} times fewer, {lost:.2f} ± {error:.2f} points lost; a subsample loses {sampled:.2f}"
    )
    return full / raced, lost


def simulate(repeats: int, shared_luck: float = 0) -> Sequence[float]:
    chance = np.random.default_rng(0)
    figures = [
        summarise(name, (simulated(shape, chance, shared_luck) for _ in range(repeats)))
        for name, shape in SEARCHES.items()
    ]
    print("mean: {:.2f} times fewer, {:.2f} points lost".format(*(means := np.mean(figures, 0))))
    return means.tolist()


if __name__ == "__main__":
    for run in sys.argv[1:]:
        summarise(run, [recorded(Path(run))] * 20)
    for luck in () if sys.argv[1:] else (0, 0.7):
        print(f"With {luck:.0%} of each candidate's luck shared:")
        simulate(REPEATS // 4 if luck else REPEATS, luck)
