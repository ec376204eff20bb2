"""What a held-out test found, and its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from metaharness.evaluation.answers import Answers
from metaharness.heldout.caveats import DataFacts
from metaharness.heldout.comparing import Comparer
from metaharness.heldout.drift import Drift
from metaharness.heldout.statistics import Gain
from metaharness.heldout.votes import Vote
from metaharness.heldout.without_model import WithoutModel
from metaharness.models.ledger import Cost
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.objective import Objective
from metaharness.runs.records import Candidate, Result, ranked
from metaharness.storage import digest

_CONSTANT_SHARE = 0.98  # A harness that gives one answer this often counts as constant.


@dataclass(frozen=True)
class TestedHarness:
    """A harness in the test. Its results are filled in as they come, by model, with the run's own model first."""

    candidate: Candidate  # As the search recorded it. Its id is 0 if it was no part of the search.
    files: HarnessFiles
    results: dict[str, Result] = field(default_factory=dict)
    answers: dict[str, Answers] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.candidate.name

    @property
    def was_searched(self) -> bool:
        return self.candidate.id != 0

    @property
    def folder_name(self) -> str:
        if self.was_searched:
            return self.candidate.label
        return f"{self.name}-{digest(self.files.identity)[:8]}"

    @property
    def result(self) -> Result:
        """Its result on the test split with the run's own model."""
        return next(iter(self.results.values()))

    @property
    def with_test_result(self) -> Candidate:
        """The candidate, with its test result in the place of its search result."""
        return replace(self.candidate, status="complete", result=self.result)

    def gain_over(self, other: "TestedHarness", models: Sequence[str], comparer: Comparer) -> Gain:
        if other is self:
            return Gain(0.0, 0.0, 0.0)
        return comparer.gain([self.answers[model] for model in models], [other.answers[model] for model in models])


@dataclass(frozen=True, kw_only=True)
class HeldOutResult:
    winner: TestedHarness
    baseline: TestedHarness
    reference: TestedHarness  # The table of models measures changes from it. By default it is the baseline.
    harnesses: list[TestedHarness]  # All that were tested, including those three.
    select_results: Mapping[int, Result]  # Of the finalists on the select split, by id.
    vote: Vote | None  # The baseline with the winner's compute, if the winner uses more.
    missing_models: Mapping[str, str]  # Why each could not be called, by its name.
    ungraded: int  # The test examples that were left out because they cannot be graded.
    comparer: Comparer
    objective: Objective
    data: DataFacts
    commonest_answer_share: float | None  # Among the winner's answers.
    without_model: WithoutModel | None  # The winner, with every reply empty.
    drift: Drift | None  # What a fresh sample showed of the stored replies that were used again.
    times_opened: int  # How often this test set has been used, in any run.
    winners_tested: int  # For how many different winners it has been used.
    spent_by: Mapping[str, Cost]  # By role, such as "model" or "votes".
    priced: bool  # Whether every model has a known price.
    broken_verifiers: dict[str, str]  # What is wrong with each, by the id of its task.

    @property
    def models(self) -> list[str]:
        """The names of the models that were tested on, with the run's own first."""
        return list(self.winner.results)

    @cached_property
    def gain(self) -> Gain:
        """The winner's gain over the baseline, with the run's own model."""
        return self.winner.gain_over(self.baseline, self.models[:1], self.comparer)

    @property
    def verdict(self) -> str:
        # A limit such as winner.max_context can make one seed the winner over another. The search did not find that.
        if self.winner.candidate.is_seed and self.gain.verdict == "gain":
            return "no clear gain"
        return self.gain.verdict

    @property
    def drop(self) -> float:
        """How much lower the winner scored in the test than in the search."""
        return self.winner.candidate.search_result.score - self.winner.result.score

    @property
    def baseline_drop(self) -> float:
        """The same for the baseline. That much comes from the splits, and not from the search."""
        return self.baseline.candidate.search_result.score - self.baseline.result.score

    @property
    def held_out(self) -> bool:
        """False if the search has seen most of the test's inputs, as it has in the paper's terminal task."""
        return not self.data.tests_on_search_split and 2 * self.data.overlap.get("search", 0) <= self.data.examples

    @cached_property
    def gain_on_unseen(self) -> Gain | None:
        """The gain on the test examples whose input no other split has, if there are both kinds."""
        if not 0 < len(self.data.seen) < self.data.examples:
            return None
        own_model = self.models[0]
        unseen = {key: trials for key, trials in self.winner.answers[own_model].items() if key not in self.data.seen}
        return self.comparer.gain([unseen], [self.baseline.answers[own_model]])

    @cached_property
    def rows_by_model(self) -> list[dict[str, Any]]:
        """For each harness, its score with each model, and its change from `reference` over all the models."""
        rows = []
        for harness in self.harnesses:
            scores = {model: result.score for model, result in harness.results.items()}
            change = harness.gain_over(self.reference, self.models, self.comparer)
            rows.append(
                {
                    "name": harness.name,
                    "scores": scores | dict.fromkeys(self.missing_models),
                    "mean": fmean(scores.values()),
                    "change": change.mean,
                    "interval": [change.low, change.high],
                }
            )
        return rows

    def to_json(self) -> dict[str, Any]:
        best_first = ranked(harness.with_test_result for harness in self.harnesses)
        controls = [candidate.name for candidate in best_first if candidate.control]
        without_model = None
        if self.without_model:
            without_model = asdict(self.without_model) | {"plain_code": self.without_model.is_plain_code}
        return {
            "winner": self.winner.name,
            "winner_id": self.winner.candidate.id,
            "baseline": self.baseline.name,
            "baseline_id": self.baseline.candidate.id,
            "gain": self.gain.mean,
            "interval": [self.gain.low, self.gain.high],
            "verdict": self.verdict,
            "metric": self.winner.result.metric,
            "max_seconds": self.objective.max_seconds,
            "drop": self.drop,
            "baseline_drop": self.baseline_drop,
            "distinct_inputs": self.data.distinct_inputs,
            "overlap": self.data.overlap,
            "gain_on_unseen": asdict(self.gain_on_unseen) if self.gain_on_unseen else None,
            "majority_rate": self.data.majority_rate,
            "commonest_answer_share": self.commonest_answer_share,
            "constant_answers": (self.commonest_answer_share or 0) >= _CONSTANT_SHARE,
            "without_model": without_model,
            "drift": asdict(self.drift) if self.drift else None,
            "same_compute": asdict(self.vote) | {"verdict": self.vote.gain.verdict} if self.vote else None,
            "control": controls[0] if controls else None,
            "opened": self.times_opened,
            "winners_tested": self.winners_tested,
            "held_out": self.held_out,
            "not_graded": self.ungraded,
            "candidates": [self._harness_json(harness) for harness in self.harnesses],
            "finalists": [
                {"id": candidate_id, "select_score": result.score}
                for candidate_id, result in self.select_results.items()
            ],
            "transfer": {
                "against": self.reference.name,
                "missing": self.missing_models,
                "harnesses": self.rows_by_model,
            },
            "spent_by": {role: asdict(cost) for role, cost in self.spent_by.items()},
            "broken_verifiers": self.broken_verifiers,
        }

    def _harness_json(self, harness: TestedHarness) -> dict[str, Any]:
        search_result = harness.candidate.result
        select_result = self.select_results.get(harness.candidate.id)
        return {
            **harness.with_test_result.to_json(),
            "search_score": search_result.score if search_result else None,
            "select_score": select_result.score if select_result else None,
        }
