"""Gives the baseline as much compute as the winner uses: several samples of each answer, and a majority vote.

A winner that does not beat this vote has only spent more, and has not found a better harness.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from metaharness.data.dataset import Dataset, Item
from metaharness.estimation.estimate import Estimate, Estimator
from metaharness.evaluation.answers import Answers
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.grading.metrics import GradedAnswer
from metaharness.harness.values import as_json_text
from metaharness.heldout.comparing import Comparer
from metaharness.heldout.statistics import Gain
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Outcome, Result
from metaharness.runs.trace import last_events, trace_path
from metaharness.tasks.base import Task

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


async def majority_answers(
    baseline: HarnessFiles, test_folder: Path, samples: int, evaluator: Evaluator, reporter: Reporter, work: float
) -> Answers:
    """Sample the baseline again on the test split, and return the majority's answer to each example.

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
    return majorities_in(test_folder, samples, evaluator.task, evaluator.datasets)


def majorities_in(test_folder: Path, samples: int, task: Task, datasets: Sequence[Dataset]) -> Answers:
    """Return the majority's answer to each test example, from the traces that `majority_answers` has left."""
    votes_folder = test_folder / "votes"
    answers = {}
    for dataset in datasets:
        read_ballot = task.ballot(dataset)
        assert read_ballot
        for item in dataset.items("test"):
            traces = [trace_path(test_folder, dataset.name, item.id)]
            traces += [trace_path(votes_folder, dataset.name, item.id, trial) for trial in range(1, samples)]
            answers[dataset.name, item.id] = [_answer_of_majority(item, traces, read_ballot)]
    return answers


def compare(
    winner: Answers, majority: Answers, comparer: Comparer, test_folder: Path, *, samples: int, needed: int
) -> Vote:
    """`test_folder` is the one that `majority_answers` was given."""
    first_samples = [outcome for outcome in read_outcomes(test_folder) if outcome.trial == 1]
    further_samples = [outcome for outcome in read_outcomes(test_folder / "votes") if outcome.trial < samples]
    outcomes = first_samples + further_samples
    return Vote(
        samples=samples,
        needed=needed,
        score=comparer.score(majority),
        gain=comparer.gain([winner], [majority]),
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


def _answer_of_majority(item: Item, traces: Sequence[Path], read_ballot: Callable[[str], Hashable]) -> GradedAnswer:
    counts: Counter[Hashable] = Counter()
    answer_by_ballot: dict[Hashable, GradedAnswer] = {}
    for trace in traces:
        result = last_events(trace)["result"]
        ballot = read_ballot(as_json_text(result["answer"]))
        if ballot:  # A reply that holds no answer does not vote.
            counts[ballot] += 1
            answer_by_ballot.setdefault(ballot, GradedAnswer(item, result["answer"], result["score"]))
    if not counts:
        return GradedAnswer(item, "", 0)
    [(most_common_ballot, _)] = counts.most_common(1)
    return answer_by_ballot[most_common_ballot]
