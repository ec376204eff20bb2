"""Compares two harnesses' answers on the test split, by the run's metric."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import fmean

from metaharness.evaluation.answers import Answers, read_answers, total_score
from metaharness.evaluation.evaluator import Evaluator
from metaharness.heldout.statistics import Gain, Scores, gain_between, gain_in_metric, inputs_of
from metaharness.runs.experience import read_outcomes
from metaharness.runs.records import ExampleKey


class Comparer:
    def __init__(self, evaluator: Evaluator, split: str = "test") -> None:
        self._split = split
        self._evaluator = evaluator
        self._inputs = inputs_of(evaluator.datasets, split)

    def answers_in(self, folder: Path, *, is_baseline: bool = False) -> Answers:
        """Return an evaluation's answers, without those that a judge would not grade.

        The baseline's also lack those on which the provider failed, so that such a failure never makes a gain.
        """
        # An earlier test with a larger test.trials may have left more trials in the folder.
        outcomes = [outcome for outcome in read_outcomes(folder) if outcome.trial <= self._evaluator.trials]
        outcomes = [outcome for outcome in outcomes if not outcome.ungraded]
        if is_baseline:
            outcomes = [outcome for outcome in outcomes if not outcome.provider_failed]
        return read_answers(self._evaluator, self._split, folder, outcomes)

    def score(self, answers: Answers) -> float:
        return total_score(answers, self._evaluator)

    def gain(self, new: Sequence[Answers], old: Sequence[Answers]) -> Gain:
        """Each harness has one `Answers` for each model. An example counts only if all of them have it."""
        if self._evaluator.metric is None:
            return gain_between(
                [_scores(answers) for answers in new], [_scores(answers) for answers in old], self._inputs
            )

        def difference_on(examples: Collection[ExampleKey]) -> float:
            def mean_score(by_model: Sequence[Answers]) -> float:
                return fmean(self.score({key: answers[key] for key in examples}) for answers in by_model)

            return mean_score(new) - mean_score(old)

        shared = [key for key in new[0] if all(key in answers for answers in [*new, *old])]
        return gain_in_metric(difference_on, {key: self._inputs[key] for key in shared})


def _scores(answers: Answers) -> Scores:
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for (dataset, example), trials in answers.items():
        scores[dataset][example] = fmean(trial.score for trial in trials)
    return dict(scores)
