"""One harness on one data set: it learns from the training examples, and then solves others."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

from metaharness import faults
from metaharness.data.dataset import Dataset, Item
from metaharness.errors import InfrastructureError, Outage, UserError
from metaharness.evaluation.calls import EmbedCalls, ModelCalls, TokenCounts
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.executor import Node
from metaharness.evaluation.job import Job
from metaharness.evaluation.limits import HarnessFailure, TimeLimitExceeded
from metaharness.grading.grade import Grade
from metaharness.harness import Example
from metaharness.models.base import Usage
from metaharness.models.gateway import Scope
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Outcome
from metaharness.runs.trace import Trace, trace_path
from metaharness.storage import seed_from
from metaharness.tasks.base import Attempt, EpisodeEnded, ModelUse, Service, TrialCost

_MAX_TRIES = 3  # A trial is started this often at most, while the infrastructure keeps failing.


@dataclass(frozen=True)
class Trial:
    """How one trial ended."""

    outcome: Outcome
    example: Example  # With the harness's answer, its score and its notes.
    failure: HarnessFailure | None


class WorkerConnection(Protocol):
    """What a session needs of a `Worker`."""

    async def run(self, job: Job, command: str, **arguments: Any) -> Any: ...


class Session:
    def __init__(
        self, evaluator: Evaluator, dataset: Dataset, worker: WorkerConnection, node: Node, folder: Path | None = None
    ) -> None:
        """Traces are written under `folder`, if there is one."""
        self.learning_calls = 0
        self.learning_tokens = 0
        self.learning_failure: HarnessFailure | None = None  # If there is one, every example fails with it.
        self._evaluator = evaluator
        self._dataset = dataset
        self._worker = worker
        self._node = node
        self._folder = folder
        self._source = ""

    async def learn(self, files: HarnessFiles, train: Sequence[Item]) -> None:
        """Load a harness into the worker, and let it learn from `train`."""
        evaluator = self._evaluator
        dataset = self._dataset
        self._source = files.source
        with closing(self._open_trace("learn")) as trace:
            scope = (evaluator.seed, dataset.name, "learn")
            calls = ModelCalls(
                evaluator.gateway, Scope(*scope), trace, evaluator.limits.learn_calls, images=dataset.training_images
            )
            services = self._services(Attempt(seed_from(*scope), trace.add, evaluator.gateway), calls)

            async def send(command: str, *, seed_name: str, **arguments: Any) -> Any:
                job = Job(trace, services, evaluator.limits.learn_seconds, evaluator.limits.learn_calls)
                seed = seed_from(evaluator.seed, dataset.name, seed_name)
                arguments |= {"seed": seed, "window": evaluator.gateway.window, "calls_left": calls.calls_left}
                return await self._worker.run(job, command, **arguments)

            try:
                has_learn_method = await send("load", seed_name="load", **files.to_json(), **self._about_the_task())
                if has_learn_method and evaluator.protocol == "online":
                    for item in train:
                        trial = await self._try_once("train", item, 1, trace)
                        self._count_as_learning(trial.outcome)
                        await send("learn", seed_name=item.id, examples=[asdict(trial.example)])
                elif has_learn_method:
                    examples = [{"input": item.input_value, "target": item.target_value} for item in train]
                    await send("learn", seed_name="learn", examples=examples)
            except HarnessFailure as failure:
                faults.raise_if_machine_is_at_fault(str(failure), memory_mb=evaluator.limits.memory_mb)
                self.learning_failure = failure
                trace.add("error", text=str(failure))
            except InfrastructureError as error:
                raise Outage(f"The infrastructure failed while a harness learned: {error}.") from error
            self._count_as_learning(calls.use)

    async def solve(self, split: str, item: Item, trial_number: int = 1, *, wait_for_services: bool = True) -> Trial:
        """Have the harness answer one example, and grade the answer.

        If the infrastructure fails, the trial starts again, and the replies that it has had are replayed.
        Without `wait_for_services`, a service that needs minutes to get ready raises `NotReady`.
        """
        errors: list[InfrastructureError] = []
        while len(errors) < _MAX_TRIES:
            is_last_try = len(errors) == _MAX_TRIES - 1
            may_blame_harness = is_last_try and all(error.maybe_harness_fault for error in errors)
            with closing(self._open_trace(item.id, trial_number)) as trace:
                for earlier_error in errors:
                    trace.add("retry", after=str(earlier_error))
                try:
                    return await self._try_once(
                        split,
                        item,
                        trial_number,
                        trace,
                        may_blame_harness=may_blame_harness,
                        wait_for_services=wait_for_services,
                    )
                except InfrastructureError as error:
                    errors.append(error)
        raise Outage(f"The infrastructure failed {_MAX_TRIES} times: {errors[-1]}. That example stays pending.")

    async def _try_once(
        self,
        split: str,
        item: Item,
        trial_number: int,
        trace: Trace,
        *,
        may_blame_harness: bool = False,
        wait_for_services: bool = True,
    ) -> Trial:
        evaluator = self._evaluator
        scope = (evaluator.seed, self._dataset.name, split, item.id, trial_number)
        temperature = None if split == "train" else evaluator.temperature
        key_scope = Scope(*scope, evaluator.salt) if evaluator.salt and split != "train" else Scope(*scope)
        images = {**self._dataset.training_images, **item.images}
        limits = evaluator.limits
        calls = ModelCalls(
            evaluator.gateway,
            key_scope,
            trace,
            max_calls=limits.example_calls,
            temperature=temperature,
            images=images,
            max_tokens=limits.example_tokens,
        )
        attempt = Attempt(
            seed=seed_from(*scope),
            record=trace.add,
            gateway=evaluator.gateway,
            listeners=trace.listeners,
            attachment=self._attachment_path(item, trial_number),
            harbor_agent=evaluator.harbor_agent,
            open_remotely=self._node.open_remotely,
            wait=wait_for_services,
            source=self._source,
            max_calls=evaluator.max_episode_calls,
            item=item,
            cost=calls.cost,
        )
        answer: Any = ""
        grade = Grade(0)
        failure = None
        agent_use = None

        trace.add("input", **{"value" if item.input_is_json else "text": item.input_value})
        async with evaluator.task.episode(self._dataset, item, attempt) as episode:
            services = {**self._services(attempt, calls), **episode.services}
            limits = evaluator.limits
            job = Job(
                trace,
                services,
                limits.example_seconds,
                limits.example_actions,
                evaluator.workers.max_slowdown,
                calls.cost,
            )
            try:
                self._raise_if_learning_failed()
                if episode.agent:
                    agent_use = await self._run_agent(episode.agent, calls.cost)
                else:
                    answer = await self._get_answer(job, item, attempt.seed)
                grade = _checked_grade(await episode.grade(answer))
            except HarnessFailure as error:
                failure = error
            except InfrastructureError as error:
                if not (may_blame_harness and error.maybe_harness_fault):
                    raise
                failure = HarnessFailure(f"in each of {_MAX_TRIES} tries, {error}")
            if failure:
                trace.add("error", text=str(failure))
        seconds = round(calls.cost.seconds, 3)
        usd = round(calls.cost.usd, 9) if evaluator.gateway.tariff else None
        details = {"feedback": grade.feedback, "metrics": grade.metrics, "seconds": seconds, "usd": usd}
        known_details = {name: value for name, value in details.items() if value or name == "seconds"}
        trace.add("result", answer=answer, target=item.target_value, score=grade.score, **known_details)

        outcome = Outcome(
            dataset=self._dataset.name,
            example=item.id,
            trial=trial_number,
            score=float(grade.score),
            failed=failure is not None,
            timed_out=grade.timed_out or isinstance(failure, TimeLimitExceeded),
            ungraded=grade.ungraded,
            provider_failed=calls.provider_failed,
            seconds=seconds,
            usd=usd,
            metrics=grade.metrics,
            dropped=sorted(calls.dropped),
            **vars(agent_use or calls.use),
        )
        return Trial(outcome, Example(item.input_value, item.target_value, answer, grade.score, job.notes), failure)

    def _about_the_task(self) -> dict[str, Any]:
        dataset = self._dataset
        task_info: dict[str, Any] = {"instruction": dataset.instruction, "labels": list(dataset.labels)}
        if dataset.has_json_targets:
            task_info["json_targets"] = True
        json_answers = self._evaluator.task.takes_json_answers(dataset)
        return {"task": task_info, "reader_version": dataset.reader_version, "json_answers": json_answers}

    async def _run_agent(self, agent: Callable[[], Awaitable[ModelUse]], cost: TrialCost) -> ModelUse:
        began_at = time.monotonic()
        use = await agent()
        usd = self._evaluator.gateway.cost(Usage(use.context_tokens, use.completion_tokens)).usd
        cost.add(time.monotonic() - began_at, usd)
        return use

    async def _get_answer(self, job: Job, item: Item, seed: int) -> Any:
        window = self._evaluator.gateway.window
        limits = self._evaluator.limits
        arguments = {"input": item.input_value, "seed": seed, "window": window, "calls_left": limits.example_calls}
        arguments["images"] = list(item.images)
        try:
            return await self._worker.run(job, "solve", **arguments)
        except HarnessFailure as failure:
            faults.raise_if_machine_is_at_fault(str(failure), memory_mb=limits.memory_mb)
            raise
        except EpisodeEnded:
            return ""  # What the harness has done so far, as in a container, is graded.

    def _services(self, attempt: Attempt, calls: ModelCalls) -> dict[str, Service]:
        """Return the services that a harness may call, both when it learns and when it solves."""

        async def llm(arguments: dict[str, Any]) -> Any:
            if attempt.max_calls and calls.use.calls >= attempt.max_calls:
                raise EpisodeEnded
            return await calls(arguments)

        return {
            **self._evaluator.task.services(attempt),
            "llm": llm,
            "embed": EmbedCalls(self._evaluator.embeddings, attempt),
            "count_tokens": TokenCounts(self._evaluator.gateway),
        }

    def _raise_if_learning_failed(self) -> None:
        if self.learning_failure:
            same_type = type(self.learning_failure)
            raise same_type(f"before any example was solved:\n{self.learning_failure}")

    def _open_trace(self, name: str, trial_number: int = 1) -> Trace:
        if self._folder is None:
            return Trace(None)
        return Trace(trace_path(self._folder, self._dataset.name, name, trial_number), self._evaluator.workers.secrets)

    def _attachment_path(self, item: Item, trial_number: int) -> Path | None:
        if self._folder is None:
            return None
        return self._folder / "attachments" / self._dataset.name / f"{item.id}.trial{trial_number}"

    def _count_as_learning(self, use: Outcome | ModelUse) -> None:
        self.learning_calls += use.calls
        self.learning_tokens += use.context_tokens + use.completion_tokens


@asynccontextmanager
async def open_session(
    evaluator: Evaluator,
    files: HarnessFiles,
    dataset: Dataset,
    train: Sequence[Item],
    *,
    folder: Path | None = None,
    node: Node | None = None,
) -> AsyncIterator[Session]:
    """Start a worker, let a harness learn from `train` in it, and yield the session, which is then ready to solve."""
    if node is None:
        node = evaluator.workers.live_nodes[0]
    async with evaluator.workers.start(node, evaluator.limits.memory_mb) as worker:
        session = Session(evaluator, dataset, worker, node, folder)
        await session.learn(files, train)
        yield session


def _checked_grade(grade: Grade) -> Grade:
    """Raise `UserError` if the task's code has returned something that is no grade, since no harness is to blame."""
    if not isinstance(grade, Grade):
        raise UserError(f"The task's `grade` returned {grade!r}: return a Grade, as in Grade(0.5).")
    if grade.error:
        raise HarnessFailure(f"the grader raised:\n{grade.error}")
    if not 0 <= grade.score <= 1:
        raise HarnessFailure(f"the grader returned {grade.score}, which is not a score from 0 to 1")
    return grade
