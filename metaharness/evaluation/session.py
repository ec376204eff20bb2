"""One harness on one data set: it learns, and then solves."""

import errno
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import InfrastructureError, Outage
from metaharness.evaluation.calls import EmbedCalls, ModelCalls, TokenCounts
from metaharness.evaluation.connection import Connection, Failure, Job, TooSlow, connected
from metaharness.evaluation.executor import Node
from metaharness.evaluation.turns import Turns
from metaharness.grading.grade import Grade
from metaharness.harness import Example
from metaharness.models.embeddings import Embeddings
from metaharness.models.gateway import Gateway, Scope
from metaharness.runs.records import Outcome
from metaharness.runs.trace import Trace, trace_path
from metaharness.sandbox.base import Policy, Sandbox
from metaharness.storage import seed_from
from metaharness.tasks.base import HARBOR_PREFIX, Attempt, EpisodeEnded, ModelUse, Service, Task

_TRIES = 3


@dataclass(frozen=True)
class Limits:
    example_seconds: float
    example_calls: int
    example_actions: int
    learn_seconds: float
    learn_calls: int
    memory_mb: int


@dataclass(frozen=True)
class Bench:
    """All that is the same for every harness in a run."""

    task: Task
    datasets: Sequence[Dataset]
    gateway: Gateway
    embeddings: Embeddings
    sandbox: Sandbox
    hidden: Sequence[Path]
    limits: Limits
    protocol: Literal["offline", "online"]
    trials: int
    seed: int
    nodes: Sequence[Node]
    turns: Turns  # For examples, shared by all evaluations.
    fixed: str = ""  # The agent that works in place of the harness.
    temperature: float | None = None  # In place of 0, once learning is over.
    smoke: bool = False  # Whether this is a smoke test, which cuts costly work short.

    @property
    def living_nodes(self) -> list[Node]:
        if not (nodes := [node for node in self.nodes if not node.lost]):
            raise Outage("Every node of the cluster is lost. What was not finished stays pending.")
        return nodes

    def for_origin(self, origin: str) -> "Bench":
        return replace(self, fixed=origin) if origin.startswith(HARBOR_PREFIX) else self

    def size(self, split: str) -> int:
        return self.trials * sum(len(dataset.items(split)) for dataset in self.datasets)


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    example: Example  # With the answer, score and notes.
    failure: Failure | None


class Orders(Protocol):
    async def run(self, job: Job, order: str, **fields: Any) -> Any: ...


class Session:
    def __init__(self, bench: Bench, dataset: Dataset, worker: Orders, node: Node, folder: Path | None) -> None:
        self._node = node
        self._source = ""
        self.learning_calls = self.learning_tokens = 0
        self.failure: Failure | None = None  # If learning failed, so does every example.
        self._bench, self._dataset, self._worker, self._folder = bench, dataset, worker, folder

    async def learn(self, source: str, train: Sequence[Item]) -> None:
        bench, dataset = self._bench, self._dataset
        self._source = source
        with closing(self._trace("learn")) as trace:
            calls = ModelCalls(bench.gateway, Scope(bench.seed, dataset.name, "learn"), trace, bench.limits.learn_calls)

            attempt = Attempt(seed_from(bench.seed, dataset.name, "learn"), trace.add, bench.gateway)
            services = self._services(attempt, calls)

            async def order(name: str, step: str, **fields: Any) -> Any:
                job = Job(trace, services, bench.limits.learn_seconds, bench.limits.learn_calls)
                seed = seed_from(bench.seed, dataset.name, step)
                return await self._worker.run(job, name, seed=seed, window=bench.gateway.window, **fields)

            try:
                task = {"instruction": dataset.instruction, "labels": list(dataset.labels)}
                learns = await order("load", "load", source=source, task=task)
                if learns and bench.protocol == "online":
                    for item in train:
                        trial_result = await self._attempt("train", item, 1, trace)
                        self._count(trial_result.outcome)
                        await order("learn", item.id, examples=[asdict(trial_result.example)])
                elif learns:
                    await order("learn", "learn", examples=[{"input": i.input, "target": i.target} for i in train])
            except Failure as failure:
                _blame_a_full_disk()
                self.failure = failure
                trace.add("error", text=str(failure))
            self._count(calls)

    async def solve(self, split: str, item: Item, trial: int, *, wait: bool = True) -> Trial:
        """A fault of the infrastructure starts the attempt again, and its replies are replayed.

        Without `wait`, a service that needs long preparation raises `NotReady`.
        """
        faults: list[InfrastructureError] = []
        while True:
            with closing(self._trace(item.id, trial)) as trace:
                for fault in faults:
                    trace.add("retry", after=str(fault))
                try:
                    blame = len(faults) == _TRIES - 1 and all(fault.maybe_harness_fault for fault in faults)
                    return await self._attempt(split, item, trial, trace, blame=blame, wait=wait)
                except InfrastructureError as fault:
                    faults.append(fault)
            if len(faults) == _TRIES:
                raise Outage(f"The infrastructure failed {_TRIES} times: {faults[-1]}. That example stays pending.")

    async def _attempt(
        self, split: str, item: Item, trial: int, trace: Trace, *, blame: bool = False, wait: bool = True
    ) -> Trial:
        bench, dataset = self._bench, self._dataset
        names = (bench.seed, dataset.name, split, item.id, trial)
        warmth = None if split == "train" else bench.temperature
        calls = ModelCalls(bench.gateway, Scope(*names), trace, bench.limits.example_calls, warmth)
        answer, grade, failure, used = "", Grade(0), None, None
        trace.add("input", text=item.input)
        attachment = self._folder and self._folder / "attachments" / dataset.name / f"{item.id}.trial{trial}"
        attempt = Attempt(
            seed=seed_from(*names),
            record=trace.add,
            gateway=bench.gateway,
            listeners=trace.listeners,
            attachment=attachment,
            harbor_agent=bench.fixed,
            open_remotely=self._node.open_remotely,
            wait=wait,
            source=self._source,
            max_calls=bench.task.rehearsal_calls if bench.smoke else None,
        )
        async with bench.task.episode(dataset, item, attempt) as episode:
            services = {**self._services(attempt, calls), **episode.services}
            job = Job(trace, services, bench.limits.example_seconds, bench.limits.example_actions)
            try:
                if self.failure:
                    raise type(self.failure)(f"before any example was solved:\n{self.failure}")
                if episode.agent:
                    used = await episode.agent()
                else:
                    with suppress(EpisodeEnded):
                        order = {"input": item.input, "seed": attempt.seed, "window": bench.gateway.window}
                        answer = str(await self._worker.run(job, "solve", **order))
                grade = _checked(await episode.grade(answer))
            except (Failure, InfrastructureError) as error:
                if isinstance(error, InfrastructureError) and not (blame and error.maybe_harness_fault):
                    raise
                _blame_a_full_disk()
                failure = error if isinstance(error, Failure) else Failure(f"in each of {_TRIES} tries, {error}")
                trace.add("error", text=str(failure))
        feedback = {"feedback": grade.feedback} if grade.feedback else {}
        trace.add("result", answer=answer, target=item.target, score=grade.score, **feedback)
        used = used or ModelUse(calls.calls, calls.context_tokens, calls.completion_tokens, calls.truncated)
        late = grade.timed_out or isinstance(failure, TooSlow)
        outcome = Outcome(dataset.name, item.id, trial, float(grade.score), bool(failure), **vars(used), timed_out=late)
        return Trial(outcome, Example(item.input, item.target, answer, grade.score, job.notes), failure)

    def _services(self, attempt: Attempt, calls: ModelCalls) -> dict[str, Service]:
        embed = EmbedCalls(self._bench.embeddings, attempt.record)
        counts = TokenCounts(self._bench.gateway)

        async def llm(arguments: dict[str, Any]) -> Any:
            if attempt.max_calls and calls.calls >= attempt.max_calls:
                raise EpisodeEnded
            return await calls(arguments)

        return {**self._bench.task.services(attempt), "llm": llm, "embed": embed, "count_tokens": counts}

    def _trace(self, name: str, trial: int = 1) -> Trace:
        return Trace(self._folder and trace_path(self._folder, self._dataset.name, name, trial))

    def _count(self, used: Outcome | ModelCalls) -> None:
        self.learning_calls += used.calls
        self.learning_tokens += used.context_tokens + used.completion_tokens


@asynccontextmanager
async def learned(
    bench: Bench, source: str, dataset: Dataset, train: Sequence[Item], folder: Path | None, node: Node | None = None
) -> AsyncIterator[Session]:
    """A session that is ready to solve. Its traces go under `folder`."""
    node = node or bench.living_nodes[0]
    async with worker_on(node, bench) as worker:
        session = Session(bench, dataset, worker, node, folder)
        await session.learn(source, train)
        yield session


@asynccontextmanager
async def worker_on(node: Node, bench: Bench) -> AsyncIterator[Connection]:
    policy = Policy(hidden=bench.hidden, memory_mb=bench.limits.memory_mb, processes=bench.turns.size + 32)
    async with connected(await node.start_worker(policy)) as worker:
        yield worker


def _checked(grade: Grade) -> Grade:
    if grade.error:
        raise Failure(f"the grader raised:\n{grade.error}")
    if not 0 <= grade.score <= 1:
        raise Failure(f"the grader returned {grade.score}, which is not a score from 0 to 1")
    return grade


def _blame_a_full_disk() -> None:
    """A harness that fails for lack of scratch space must not be scored for it."""
    if shutil.disk_usage(tempfile.gettempdir()).free < 1 << 16:
        raise OSError(errno.ENOSPC, "No space left on device", tempfile.gettempdir())
