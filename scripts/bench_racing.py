"""Compares racing with full evaluation, and with a random subsample of the same cost.

python scripts/bench_racing.py FOLDER [--json]   the real score tables in a folder, with their costs
python scripts/bench_racing.py RUN ...           the score tables of runs that were made with racing=false
python scripts/bench_racing.py                   simulated searches

A table is a JSON file with a list `candidates`. Each has `scores`, a text of 0s and 1s, and its cost in `prompt_chars`.
The first two are the seeds, and each iteration brings the next two.
"""

import argparse
import asyncio
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metaharness.runs.folder import is_run
from metaharness.runs.history import History
from metaharness.runs.records import ExampleKey, Outcome
from metaharness.search.racing import BATCH_SIZE, LEAST_BATCHES_IN_FLIGHT, ExampleScores, Race

REPEATS = 200  # Of each simulated search.
REPEATS_OF_A_RUN = 20  # Each has its own shuffle of the examples.
EASE_SD = 2  # How much the examples differ in difficulty, as a standard deviation in logits.


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """A search to simulate. Its candidates' true scores rise evenly from `first_mean` to `last_mean`, with noise."""

    candidates: int
    examples: int
    per_iteration: int  # Candidates.
    first_mean: float
    last_mean: float
    spread: float  # The standard deviation of the noise.
    seed_score: float  # The true score of the seed harness.

    @property
    def name(self) -> str:
        return f"{self.candidates} x {self.examples}"


SCENARIOS = [
    Scenario(candidates=40, examples=130, per_iteration=2, first_mean=0.4, last_mean=0.5, spread=0.05, seed_score=0.4),
    Scenario(
        candidates=109, examples=250, per_iteration=3, first_mean=0.34, last_mean=0.37, spread=0.02, seed_score=0.34
    ),
    Scenario(
        candidates=10, examples=178, per_iteration=1, first_mean=0.61, last_mean=0.61, spread=0.04, seed_score=0.64
    ),
]


@dataclass(frozen=True)
class ScoreTable:
    """The score of every harness of a search on every example."""

    seeds: Sequence[ExampleScores]
    iterations: Sequence[Sequence[ExampleScores]]  # The candidates that each one proposed.
    true_scores: Mapping[str, float]  # By name.

    @property
    def examples(self) -> list[ExampleKey]:
        return list(self.seeds[0].scores)

    @property
    def proposed(self) -> list[ExampleScores]:
        return [candidate for iteration in self.iterations for candidate in iteration]

    def points_of_winner(self, candidates: Iterable[ExampleScores]) -> float:
        """Return the true score, in percentage points, of the candidate that looks best among these."""
        return 100 * self.true_scores[frontier(candidates)[0].name]


class Measurement(NamedTuple):
    full_evaluations: float  # Of one proposed candidate on one example.
    raced_evaluations: float
    racing_loss: float  # How many points the winner's true score is below that of full evaluation's winner.
    subsample_loss: float


class Summary(NamedTuple):
    saving: float  # How many times fewer evaluations racing makes.
    points_lost: float


def simulated_table(scenario: Scenario, rng: np.random.Generator, shared_luck: float = 0) -> ScoreTable:
    """Draw the scores of one search, in which all candidates use the same amount of context.

    `shared_luck` is the chance that a candidate's luck on an example is the luck that all candidates have in common.
    """
    trend = np.linspace(scenario.first_mean, scenario.last_mean, scenario.candidates)
    true_scores = np.r_[scenario.seed_score, trend + rng.normal(0, scenario.spread, scenario.candidates)]
    ease = rng.normal(0, EASE_SD, scenario.examples)

    # Find the abilities at which the expected scores on these examples are the true scores.
    ability_grid = np.linspace(-4, 4, 81)
    score_at_ability = sigmoid(ability_grid[:, None] + ease).mean(axis=1)
    abilities = np.interp(true_scores, score_at_ability, ability_grid)

    shape = (len(true_scores), scenario.examples)
    is_shared = rng.random(shape) < shared_luck
    common_luck = rng.random(scenario.examples)
    own_luck = rng.random(shape)
    is_correct = np.where(is_shared, common_luck, own_luck) < sigmoid(abilities[:, None] + ease)

    examples = [("set", str(number)) for number in range(scenario.examples)]
    seed, *proposed = [
        ExampleScores(str(number), dict(zip(examples, scores, strict=True)), dict.fromkeys(examples, 1))
        for number, scores in enumerate(is_correct.astype(float).tolist())
    ]
    step = scenario.per_iteration
    iterations = [proposed[start : start + step] for start in range(0, len(proposed), step)]
    return ScoreTable([seed], iterations, {str(number): score for number, score in enumerate(true_scores)})


def recorded_table(path: Path) -> ScoreTable:
    """Read the scores of a run. A candidate's search score stands for its true score."""
    run = History(path)
    candidates = [candidate for candidate in run.candidates.values() if candidate.can_win]

    def scores_in(iteration: int) -> list[ExampleScores]:
        return [
            ExampleScores.of(candidate.label, run.experience.outcomes(candidate))
            for candidate in candidates
            if candidate.iteration == iteration
        ]

    return ScoreTable(
        seeds=scores_in(0),
        iterations=[scores_in(number) for number in run.iterations],
        true_scores={candidate.label: candidate.search_result.score for candidate in candidates},
    )


def published_table(path: Path) -> ScoreTable:
    """Read a JSON table. A candidate's mean score stands for its true score."""
    candidates = []
    for number, row in enumerate(json.loads(path.read_bytes())["candidates"]):
        scores = {("set", str(example)): float(score) for example, score in enumerate(row["scores"])}
        candidates.append(ExampleScores(str(number), scores, dict.fromkeys(scores, row["prompt_chars"])))
    seeds, *iterations = (candidates[start : start + 2] for start in range(0, len(candidates), 2))
    true_scores = {candidate.name: sum(candidate.scores.values()) / len(candidate.scores) for candidate in candidates}
    return ScoreTable(seeds, iterations, true_scores)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def restricted_to(candidate: ExampleScores, examples: Sequence[ExampleKey]) -> ExampleScores:
    return ExampleScores(
        name=candidate.name,
        scores={key: candidate.scores[key] for key in examples},
        costs={key: candidate.costs[key] for key in examples},
    )


def complete(candidates: Iterable[ExampleScores], examples: Sequence[ExampleKey]) -> list[ExampleScores]:
    """Return the candidates that have met all the examples."""
    return [candidate for candidate in candidates if len(candidate.scores) == len(examples)]


def frontier(candidates: Iterable[ExampleScores]) -> list[ExampleScores]:
    """Return the Pareto set of score against context tokens, with the best score first."""

    def context(candidate: ExampleScores) -> float:
        return sum(candidate.costs.values())

    members = []
    least_context = math.inf
    for candidate in sorted(candidates, key=lambda candidate: (-sum(candidate.scores.values()), context(candidate))):
        if context(candidate) < least_context:
            members.append(candidate)
            least_context = context(candidate)
    return members


async def race_candidate(race: Race, candidate: ExampleScores, in_flight: int) -> ExampleScores:
    """Return a candidate's scores on the examples that it meets before racing stops it."""
    met: list[ExampleKey] = []

    async def score_batch(batch: Sequence[ExampleKey]) -> list[Outcome]:
        met.extend(batch)
        usual = {"trial": 1, "failed": False, "calls": 1, "completion_tokens": 0, "truncated": 0}
        return [
            Outcome(*key, score=candidate.scores[key], context_tokens=candidate.costs[key], **usual) for key in batch
        ]

    await race.run(score_batch, "context_tokens", in_flight)
    return restricted_to(candidate, met)


async def race_search(table: ScoreTable, random_seed: int, in_flight: int) -> list[ExampleScores]:
    """Return the scores that the proposed candidates would have had with racing."""
    examples = table.examples
    raced: list[ExampleScores] = []
    for iteration in table.iterations:
        earlier = [*table.seeds, *raced]
        race = Race(examples, earlier, frontier(complete(earlier, examples)), random_seed)
        raced += [await race_candidate(race, candidate, in_flight) for candidate in iteration]
    return raced


def measure(table: ScoreTable, random_seed: int, in_flight: int = LEAST_BATCHES_IN_FLIGHT) -> Measurement:
    """Pick one search's winner by full evaluation, by racing, and on a subsample that costs as much as racing."""
    examples = table.examples
    raced = asyncio.run(race_search(table, random_seed, in_flight))
    full_evaluations = sum(len(candidate.scores) for candidate in table.proposed)
    raced_evaluations = sum(len(candidate.scores) for candidate in raced)

    sample_size = round(len(examples) * raced_evaluations / full_evaluations)
    shuffled = np.random.default_rng(random_seed).permutation(len(examples))
    sample = [examples[index] for index in shuffled[:sample_size]]

    candidates = [*table.seeds, *table.proposed]
    full_points = table.points_of_winner(candidates)
    racing_points = table.points_of_winner(complete([*table.seeds, *raced], examples))
    subsample_points = table.points_of_winner(restricted_to(candidate, sample) for candidate in candidates)
    return Measurement(
        full_evaluations=full_evaluations,
        raced_evaluations=raced_evaluations,
        racing_loss=full_points - racing_points,
        subsample_loss=full_points - subsample_points,
    )


def summarise(name: str, tables: Iterable[ScoreTable]) -> Summary:
    """Measure each table, and print and return the means."""
    measurements = [measure(table, random_seed) for random_seed, table in enumerate(tables)]
    mean = Measurement(*np.mean(measurements, axis=0).tolist())
    saving = mean.full_evaluations / mean.raced_evaluations
    standard_error = np.std([measurement.racing_loss for measurement in measurements]) / len(measurements) ** 0.5
    print(
        f"{name}: {saving:.2f} times fewer, {mean.racing_loss:.2f} ± {standard_error:.2f} points lost; "
        f"a subsample loses {mean.subsample_loss:.2f}"
    )
    return Summary(saving, mean.racing_loss)


def simulate(repeats: int, shared_luck: float = 0) -> Summary:
    """Simulate each scenario `repeats` times, and print and return the mean over the scenarios."""
    rng = np.random.default_rng(0)
    summaries = []
    for scenario in SCENARIOS:
        tables = (simulated_table(scenario, rng, shared_luck) for _ in range(repeats))
        summaries.append(summarise(scenario.name, tables))
    mean = Summary(*np.mean(summaries, axis=0).tolist())
    print(f"mean: {mean.saving:.2f} times fewer, {mean.points_lost:.2f} points lost")
    return mean


def replay_folder(folder: Path, in_flight: int, shuffles: int) -> dict[str, float]:
    """Return the saving over all the tables of a folder, and their mean loss."""
    tables = [published_table(file) for file in sorted(folder.glob("*.json"))]
    if not tables:
        raise SystemExit(f"{folder} is no run, and holds no table.")
    measurements = [measure(table, shuffle, in_flight) for table in tables for shuffle in range(shuffles)]
    mean = Measurement(*np.mean(measurements, axis=0).tolist())
    return {
        "tables": len(tables),
        "times_fewer": mean.full_evaluations / mean.raced_evaluations,
        "points_lost": mean.racing_loss,
        "points_lost_by_a_subsample": mean.subsample_loss,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--at-once", type=int, default=LEAST_BATCHES_IN_FLIGHT * BATCH_SIZE, help="a candidate's examples"
    )
    parser.add_argument("--shuffles", type=int, default=3, help="how often each table is replayed, in another order")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        if is_run(folder):
            summarise(str(folder), [recorded_table(folder)] * REPEATS_OF_A_RUN)
            continue
        figures = replay_folder(folder, max(1, arguments.at_once // BATCH_SIZE), arguments.shuffles)
        text = ", ".join(f"{name.replace('_', ' ')}: {value:.3g}" for name, value in figures.items())
        print(json.dumps(figures) if arguments.json else text)
    if arguments.folders:
        return
    for shared_luck, repeats in [(0, REPEATS), (0.7, REPEATS // 4)]:
        print(f"With {shared_luck:.0%} of each candidate's luck shared:")
        simulate(repeats, shared_luck)


if __name__ == "__main__":
    main()
