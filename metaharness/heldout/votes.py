"""Gives the baseline as much compute as the winner uses: several samples of each answer, and a majority vote.

A winner that does not beat this vote has only spent more, and has not found a better harness.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from metaharness.estimation.estimate import Estimate, Estimator
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.heldout.statistics import Gain, Inputs, Scores, gain_between
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Outcome, Result
from metaharness.runs.trace import last_events, trace_path

_TEMPERATURE = 0.7  # For the further samples, in calls whose own temperature is 0.
_SAME_COMPUTE_RATIO = 1.1  # A winner that uses up to this many times the baseline's tokens counts as using the same.
_MIN_SAMPLES = 3  # With two, the second could never outvote the first.


@dataclass(frozen=True)
class Vote:
    samples: int  # How many answers voted on each example.
    needed: int  # The samples that would match the winner's compute in full. `test.votes` may allow fewer.
    score: float
    gain: Gain  # The winner's gain over the vote.
    calls: float  # What the vote used for each example.
    tokens: float
    temperature: float | None  # What was sent for the further samples. It is None if the provider takes none.


def samples_to_match(winner: Result, baseline: Result) -> int:
    """Return how many samples of the baseline use as many calls and tokens as the winner does."""
    winner_tokens = winner.context_tokens + winner.completion_tokens
    baseline_tokens = baseline.context_tokens + baseline.completion_tokens
    ratio = max(winner.calls / max(1, baseline.calls), winner_tokens / max(1, baseline_tokens))
    if ratio <= _SAME_COMPUTE_RATIO and winner.calls <= baseline.calls:
        return 1
    return max(_MIN_SAMPLES, math.ceil(ratio))


def is_possible(samples: int, evaluator: Evaluator) -> bool:
    """Return whether there are enough samples for a vote, and the task's answers can be voted on."""
    return samples >= _MIN_SAMPLES and all(evaluator.task.ballot(dataset) for dataset in evaluator.datasets)


def estimate(baseline: Result, samples: int, evaluator: Evaluator) -> Estimate:
    """Estimate the further samples. The first is the baseline's own answer in the test."""
    return Estimator(evaluator).repeat(baseline, "test") * ((samples - 1) / evaluator.trials)


async def majority_scores(
    baseline: HarnessFiles, test_folder: Path, samples: int, evaluator: Evaluator, reporter: Reporter, work: float
) -> Scores:
    """Sample the baseline again on the test split, and return the score of the majority's answer to each example.

    `test_folder` holds the baseline's own test. Its answer there is the first sample, and wins a tie.
    """
    sampler = replace(
        evaluator.with_copy_of_split("test", named="votes"),
        gateway=evaluator.gateway.paid_by("votes"),
        trials=samples - 1,
        temperature=_TEMPERATURE,
    )
    votes_folder = test_folder / "votes"
    reporter.start(f"the best seed, {samples - 1} more times", sampler.count_trials("votes"), work)
    await evaluate(sampler, baseline, "votes", votes_folder, reporter.advance)

    scores: dict[str, dict[str, float]] = {}
    for dataset in evaluator.datasets:
        read_ballot = evaluator.task.ballot(dataset)
        assert read_ballot
        scores[dataset.name] = {}
        for item in dataset.items("test"):
            traces = [trace_path(test_folder, dataset.name, item.id)]
            traces += [trace_path(votes_folder, dataset.name, item.id, trial) for trial in range(1, samples)]
            scores[dataset.name][item.id] = _score_of_majority(traces, read_ballot)
    return scores


def compare(winner: Scores, majority: Scores, inputs: Inputs, test_folder: Path, *, samples: int, needed: int) -> Vote:
    """`test_folder` is the one that `majority_scores` was given."""
    first_samples = [outcome for outcome in read_outcomes(test_folder) if outcome.trial == 1]
    further_samples = [outcome for outcome in read_outcomes(test_folder / "votes") if outcome.trial < samples]
    outcomes = first_samples + further_samples
    return Vote(
        samples=samples,
        needed=needed,
        score=fmean(fmean(by_example.values()) for by_example in majority.values()),
        gain=gain_between([winner], [majority], inputs),
        calls=sum(outcome.calls for outcome in outcomes) / len(first_samples),
        tokens=sum(outcome.context_tokens + outcome.completion_tokens for outcome in outcomes) / len(first_samples),
        temperature=_temperature_sent(test_folder / "votes", further_samples),
    )


def _temperature_sent(folder: Path, outcomes: Sequence[Outcome]) -> float | None:
    for outcome in outcomes:
        call = last_events(trace_path(folder, outcome.dataset, outcome.example, outcome.trial)).get("llm")
        if call and "reply" in call:
            return None if "temperature" in call.get("dropped", ()) else float(call["temperature"])
    return None


def _score_of_majority(traces: Sequence[Path], read_ballot: Callable[[str], Hashable]) -> float:
    counts: Counter[Hashable] = Counter()
    score_by_ballot: dict[Hashable, float] = {}
    for trace in traces:
        result = last_events(trace)["result"]
        ballot = read_ballot(result["answer"])
        if ballot:  # A reply that holds no answer does not vote.
            counts[ballot] += 1
            score_by_ballot.setdefault(ballot, result["score"])
    if not counts:
        return 0
    [(most_common_ballot, _)] = counts.most_common(1)
    return score_by_ballot[most_common_ballot]
