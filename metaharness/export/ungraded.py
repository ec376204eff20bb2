"""The task of an exported harness, whose inputs have no target."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from metaharness.data.dataset import Dataset, Item
from metaharness.grading.grade import Grade
from metaharness.tasks.base import Attempt, Episode, Service, Task


class Ungraded(Task):
    skill = ""

    def prepare(self, dataset: Dataset) -> Dataset:
        return dataset

    def seed(self, name: str) -> str:
        raise LookupError(name)

    def in_episode(self, attempt: Attempt) -> Mapping[str, Service]:
        """What only `solve` may ask for."""
        return {}

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        async def ungraded(answer: str) -> Grade:
            return Grade(0)

        yield Episode(ungraded, self.in_episode(attempt))
