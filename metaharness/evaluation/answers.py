"""Reads back the answers of an evaluation, and scores them by the run's metric."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from metaharness.evaluation.evaluator import Evaluator
from metaharness.grading.metrics import GradedAnswer, Metric, MetricError
from metaharness.runs.records import ExampleKey, Outcome, Result
from metaharness.runs.trace import last_events, trace_path

# One harness's answers to each example, with one for each trial.
Answers = Mapping[ExampleKey, Sequence[GradedAnswer]]


def read_answers(evaluator: Evaluator, split: str, folder: Path, outcomes: Iterable[Outcome]) -> Answers:
    """The mean needs only the scores, so for that no trace is read, and every answer is left empty."""
    items = {(dataset.name, item.id): item for dataset in evaluator.datasets for item in dataset.items(split)}
    answers: dict[ExampleKey, list[GradedAnswer]] = defaultdict(list)
    for outcome in sorted(outcomes):
        answer = ""
        if evaluator.metric:
            trace = trace_path(folder, outcome.dataset, outcome.example, outcome.trial)
            answer = last_events(trace).get("result", {}).get("answer", "")
        answers[outcome.key].append(GradedAnswer(items[outcome.key], answer, outcome.score))
    return dict(answers)


def scores_by_dataset(answers: Answers, evaluator: Evaluator) -> dict[str, float]:
    """Return the score on each data set that has answers, as a mean over the trials. Raises `MetricError`."""
    scores = {}
    for dataset in evaluator.datasets:
        examples = [trials for (name, _), trials in answers.items() if name == dataset.name]
        if not examples:
            continue
        if evaluator.metric is None:
            scores[dataset.name] = fmean(fmean(trial.score for trial in trials) for trials in examples)
            continue
        trial_count = max(len(trials) for trials in examples)
        by_trial = [[trials[number] for trials in examples if number < len(trials)] for number in range(trial_count)]
        scores[dataset.name] = fmean(evaluator.metric.compute(trial, dataset) for trial in by_trial)
    return scores


def total_score(answers: Answers, evaluator: Evaluator) -> float:
    try:
        return fmean(scores_by_dataset(answers, evaluator).values() or [0])
    except MetricError:
        return 0


def with_metric(result: Result, metric: Metric, answers: Answers, evaluator: Evaluator) -> Result:
    """Return a result whose score is the metric. The mean of the examples' scores becomes a named figure."""
    result = replace(result, metric=metric.name, metrics={"mean": result.score} | result.metrics)
    try:
        scores = scores_by_dataset(answers, evaluator)
    except MetricError as error:
        return replace(result, score=0, scores=dict.fromkeys(result.scores, 0), metric_error=str(error))
    return replace(result, score=fmean(scores.values()), scores=scores)
