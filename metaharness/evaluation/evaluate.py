"""Scores a harness on a split, going on from whatever its folder already holds."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import NotReady
from metaharness.evaluation.connection import NodeLost
from metaharness.evaluation.executor import Node
from metaharness.evaluation.session import Bench, Session, learned
from metaharness.runs.experience import read_outcomes
from metaharness.runs.journal import Journal
from metaharness.runs.records import Key, Outcome, Result
from metaharness.storage import json_line, write_atomically

T = TypeVar("T")


class Evaluation:
    """One harness on one split. A fault that is not the harness's leaves the rest pending."""

    def __init__(self, bench: Bench, split: str, folder: Path, advance: Callable[[int], None]) -> None:
        self._bench, self._split, self._folder, self._advance = bench, split, folder, advance
        self._scores, self._rank = Journal(folder / "scores.jsonl", sync=False), next(bench.turns.ranks)
        self._stored = {(each.dataset, each.example, each.trial): each for each in read_outcomes(folder)}
        self._sessions: dict[str, dict[Node, Session]] = {}
        self._items = {(each.name, item.id): item for each in bench.datasets for item in each.items(split)}
        self._done = 0

    @property
    def examples(self) -> list[Key]:
        return list(self._items)

    async def learn(self, source: str, stack: AsyncExitStack) -> None:
        """Each node learns for itself. They make the same calls, which are paid for once."""

        async def start(dataset: Dataset, node: Node) -> None:
            with suppress(NodeLost):
                session = learned(self._bench, source, dataset, dataset.items("train"), self._folder, node)
                self._sessions[dataset.name][node] = await stack.enter_async_context(session)

        datasets = [each for each in self._bench.datasets if each.items(self._split)]
        self._sessions = {each.name: {} for each in datasets}
        await run_concurrently(start(dataset, node) for dataset in datasets for node in self._bench.living_nodes)

    async def score(self, examples: Sequence[Key]) -> list[Outcome]:
        trials = [(*example, trial) for example in examples for trial in range(1, self._bench.trials + 1)]
        new = [trial for trial in trials if trial not in self._stored]
        self._count(len(trials) - len(new))
        queue = iter(new)

        async def work() -> None:
            for name, id, trial in queue:
                outcome = await self._solve_in_turn(name, self._items[name, id], trial)
                self._scores.append(vars(outcome))
                self._stored[name, id, trial] = outcome
                self._count(1)

        # Twice as many as there are turns, so that one is always waiting to claim a turn that comes free.
        await run_concurrently(work() for _ in range(min(len(new), 2 * self._bench.turns.size)))
        return [self._stored[trial] for trial in trials]

    def result(self, outcomes: Sequence[Outcome]) -> Result:
        write_atomically(self._scores.path, b"".join(json_line(vars(each)) for each in sorted(self._stored.values())))
        sessions = [next(iter(each.values())) for each in self._sessions.values() if each]
        calls, tokens = sum(s.learning_calls for s in sessions), sum(s.learning_tokens for s in sessions)
        return Result.of(sorted(outcomes), calls, tokens)

    async def _solve_in_turn(self, dataset: str, item: Item, trial: int) -> Outcome:
        """An example that must wait for a service gives up its turn meanwhile, so that other candidates go on."""
        while True:
            try:
                async with self._bench.turns.take(self._rank):
                    return await self._solve(dataset, item, trial)
            except NotReady as service:
                await service.prepare()

    async def _solve(self, dataset: str, item: Item, trial: int) -> Outcome:
        while True:
            node = min(self._bench.living_nodes, key=lambda node: node.busy)
            node.busy += 1
            try:
                with suppress(NodeLost):
                    return (await self._sessions[dataset][node].solve(self._split, item, trial, wait=False)).outcome
            finally:
                node.busy -= 1

    def _count(self, more: int) -> None:
        self._done += more
        self._advance(self._done)


@asynccontextmanager
async def evaluating(
    bench: Bench, source: str, split: str, folder: Path, advance: Callable[[int], None]
) -> AsyncIterator[Evaluation]:
    """`advance` hears how many trials are done."""
    evaluation = Evaluation(bench, split, folder, advance)
    async with AsyncExitStack() as stack:
        await evaluation.learn(source, stack)
        yield evaluation


async def evaluate(bench: Bench, source: str, split: str, folder: Path, advance: Callable[[int], None]) -> Result:
    async with evaluating(bench, source, split, folder, advance) as evaluation:
        return evaluation.result(await evaluation.score(evaluation.examples))


async def run_concurrently(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. The first error cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__
    return [task.result() for task in tasks]
