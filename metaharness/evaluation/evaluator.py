"""The conditions under which every harness of a run is evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from metaharness.data.dataset import Dataset
from metaharness.evaluation.limits import Limits
from metaharness.evaluation.workers import Workers
from metaharness.grading.metrics import Metric
from metaharness.models.embeddings import Embeddings
from metaharness.models.gateway import Gateway
from metaharness.runs.objective import Objective
from metaharness.runs.records import ExampleKey
from metaharness.tasks.base import HARBOR_PREFIX, Task


@dataclass(frozen=True)
class Evaluator:
    """`scoring.evaluate` takes one of these and a harness. Use `dataclasses.replace` to vary a condition."""

    task: Task
    datasets: Sequence[Dataset]
    gateway: Gateway  # To the frozen model.
    embeddings: Embeddings
    workers: Workers
    limits: Limits
    protocol: Literal["offline", "online"]  # Whether `learn` gets all training examples at once, or one at a time.
    trials: int  # Of each example.
    seed: int
    metric: Metric | None = None  # The score of a split, if it is not the mean.
    objective: Objective = field(default_factory=Objective)
    goal: str = ""  # The user's words for the proposer.
    harbor_agent: str = ""  # One of Harbor's own agents, which then works in place of the harness.
    temperature: float | None = None  # Replaces a temperature of 0 in the calls that are made after learning.
    salt: str = ""  # With another one, the calls after learning get new replies in place of stored ones.
    max_episode_calls: int | None = None  # A trial is cut short after this many model calls, and graded as it stands.

    def examples(self, split: str) -> list[ExampleKey]:
        return [(dataset.name, item.id) for dataset in self.datasets for item in dataset.items(split)]

    def count_trials(self, split: str) -> int:
        """Return the number of trials that one harness makes on a split."""
        return self.trials * sum(len(dataset.items(split)) for dataset in self.datasets)

    def with_copy_of_split(self, split: str, *, named: str) -> Self:
        """Return an evaluator that has a split under a second name too.

        The name of a split is part of each call's cache key, so the copy gets fresh samples from the model.
        """
        datasets = [
            replace(dataset, splits={**dataset.splits, named: dataset.items(split)}) for dataset in self.datasets
        ]
        return replace(self, datasets=datasets)

    def for_origin(self, origin: str) -> Self:
        """Return the evaluator for a candidate of this origin. It differs only for one of Harbor's own agents."""
        if origin.startswith(HARBOR_PREFIX):
            return replace(self, harbor_agent=origin)
        return self
