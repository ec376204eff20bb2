"""Scores a harness on a split. Each outcome is stored as it comes, so an interrupted evaluation can be resumed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from metaharness.concurrency import run_concurrently
from metaharness.data.dataset import Dataset
from metaharness.errors import NotReady
from metaharness.evaluation.answers import read_answers, with_metric
from metaharness.evaluation.connection import NodeLost
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.executor import Node
from metaharness.evaluation.session import Session, open_session
from metaharness.runs.experience import read_outcomes
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.journal import Journal
from metaharness.runs.records import ExampleKey, Outcome, Result
from metaharness.storage import json_line, write_atomically

# Is called with the number of trials that are done, each time that it grows.
OnProgress = Callable[[int], None]


class _TrialKey(NamedTuple):
    dataset: str
    example: str
    number: int


class Evaluation:
    """One harness on one split. An error that is not the harness's fault is raised, and leaves the rest to do."""

    def __init__(self, evaluator: Evaluator, split: str, folder: Path, on_progress: OnProgress) -> None:
        self._evaluator = evaluator
        self._split = split
        self._folder = folder
        self._on_progress = on_progress
        self._place_in_line = evaluator.workers.slots.next_place_in_line()
        self._items = {(dataset.name, item.id): item for dataset in evaluator.datasets for item in dataset.items(split)}
        self._scores_file = Journal(folder / "scores.jsonl", sync=False)
        self._outcomes = {_TrialKey(*outcome.key, outcome.trial): outcome for outcome in read_outcomes(folder)}
        self._sessions: dict[str, dict[Node, Session]] = {}  # By data set.
        self._trials_done = 0

    async def learn(self, files: HarnessFiles, open_sessions: AsyncExitStack) -> None:
        """Open a session for each data set on each node. The nodes make the same calls, which are paid for once."""

        async def learn_on(node: Node, dataset: Dataset) -> None:
            train = dataset.items("train")
            session = open_session(self._evaluator, files, dataset, train, folder=self._folder, node=node)
            with suppress(NodeLost):
                self._sessions[dataset.name][node] = await open_sessions.enter_async_context(session)

        datasets = [dataset for dataset in self._evaluator.datasets if dataset.items(self._split)]
        self._sessions = {dataset.name: {} for dataset in datasets}
        nodes = self._evaluator.workers.live_nodes
        await run_concurrently(learn_on(node, dataset) for dataset in datasets for node in nodes)

    async def score(self, examples: Sequence[ExampleKey]) -> list[Outcome]:
        """Return the outcome of every trial of these examples, running those that are not stored yet."""
        trial_numbers = range(1, self._evaluator.trials + 1)
        trials = [_TrialKey(*example, number) for example in examples for number in trial_numbers]
        missing = [trial for trial in trials if trial not in self._outcomes]
        self._count_done(len(trials) - len(missing))
        queue = iter(missing)

        async def work_through_queue() -> None:
            for trial in queue:
                outcome = await self._run_in_a_slot(trial)
                self._scores_file.append(vars(outcome))
                self._outcomes[trial] = outcome
                self._count_done(1)

        # With twice as many tasks as slots, one is always waiting, so a freed slot does not go to a later evaluation.
        task_count = min(len(missing), 2 * self._evaluator.workers.slots.size)
        await run_concurrently(work_through_queue() for _ in range(task_count))
        return [self._outcomes[trial] for trial in trials]

    async def finish(self, outcomes: Sequence[Outcome]) -> Result:
        """Sort the stored outcomes, so that the file does not depend on timing, and return the result of `outcomes`."""
        lines = [json_line(vars(outcome)) for outcome in sorted(self._outcomes.values())]
        write_atomically(self._scores_file.path, b"".join(lines))
        # Every node has learned the same, so one session of each data set counts.
        sessions = [next(iter(by_node.values())) for by_node in self._sessions.values() if by_node]
        result = Result.of(
            sorted(outcomes),
            learning_calls=sum(session.learning_calls for session in sessions),
            learning_tokens=sum(session.learning_tokens for session in sessions),
        )
        metric = self._evaluator.metric
        if metric is None:
            return result
        # On the event loop, a slow metric would add to the seconds of other candidates' calls.
        answers = await asyncio.to_thread(read_answers, self._evaluator, self._split, self._folder, outcomes)
        return await asyncio.to_thread(with_metric, result, metric, answers, self._evaluator)

    async def _run_in_a_slot(self, trial: _TrialKey) -> Outcome:
        while True:
            try:
                async with self._evaluator.workers.slots.take(self._place_in_line):
                    return await self._run_on_least_busy_node(trial)
            except NotReady as service:
                await service.prepare()  # The slot is free meanwhile, so other candidates go on.

    async def _run_on_least_busy_node(self, trial: _TrialKey) -> Outcome:
        item = self._items[trial.dataset, trial.example]
        while True:
            node = min(self._evaluator.workers.live_nodes, key=lambda node: node.examples_in_progress)
            session = self._sessions[trial.dataset][node]
            node.examples_in_progress += 1
            try:
                finished = await session.solve(self._split, item, trial.number, wait_for_services=False)
            except NodeLost:
                continue
            finally:
                node.examples_in_progress -= 1
            return finished.outcome

    def _count_done(self, trials: int) -> None:
        self._trials_done += trials
        self._on_progress(self._trials_done)


@asynccontextmanager
async def open_evaluation(
    evaluator: Evaluator, files: HarnessFiles, split: str, folder: Path, on_progress: OnProgress
) -> AsyncIterator[Evaluation]:
    """Let a harness learn, and yield its evaluation, for a caller that scores the split a batch at a time."""
    evaluation = Evaluation(evaluator, split, folder, on_progress)
    async with AsyncExitStack() as open_sessions:
        await evaluation.learn(files, open_sessions)
        yield evaluation


async def evaluate(
    evaluator: Evaluator, files: HarnessFiles, split: str, folder: Path, on_progress: OnProgress = lambda done: None
) -> Result:
    """Score a harness on a whole split. Its scores and traces are written to `folder`."""
    async with open_evaluation(evaluator, files, split, folder, on_progress) as evaluation:
        outcomes = await evaluation.score(evaluator.examples(split))
        return await evaluation.finish(outcomes)
