"""The task of an exported harness, whose inputs have no target."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from metaharness.data.dataset import Dataset, Item
from metaharness.grading.grade import Grade
from metaharness.tasks.base import Attempt, Episode, Service, Task


class UngradedTask(Task):
    def episode_services(self, attempt: Attempt) -> Mapping[str, Service]:
        """Return the services that only `solve` may call."""
        return {}

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        async def grade_nothing(answer: str) -> Grade:
            return Grade(0)

        yield Episode(grade_nothing, self.episode_services(attempt))
