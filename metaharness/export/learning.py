"""Records how a harness learned, and replays that to rebuild its learned state with no model, grader or tool.

A recording has a step for each command that the worker got. As `learning.json` stores it, a step has
- "order": the command, `load` or `learn`;
- "fields": its arguments, without the harness's code;
- "answers": for each call that the harness then made, a hash of the call and the host's answer.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import Rejected, UserError, last_line
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.job import Job
from metaharness.evaluation.limits import HarnessFailure
from metaharness.evaluation.session import Session, WorkerConnection
from metaharness.models.base import Completion, Request
from metaharness.models.gateway import Gateway
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.trace import Trace, read_trace, trace_path
from metaharness.storage import digest

Recording = list[dict[str, Any]]

_NOT_REPEATABLE = "This harness does not learn the same way twice, so it cannot be exported: seed its choices."


async def record(evaluator: Evaluator, files: HarnessFiles, dataset: Dataset, learning_trace: Path) -> Recording:
    """Let a harness learn once more, from the replies that its run has stored, and so at no cost."""
    evaluator = replace(evaluator, gateway=_StoredRepliesOnly(evaluator.gateway, [learning_trace]))
    node = evaluator.workers.live_nodes[0]
    async with evaluator.workers.start(node, evaluator.limits.memory_mb) as worker:
        recorder = _RecordingWorker(worker)
        session = Session(evaluator, dataset, recorder, node)
        await session.learn(files, dataset.items("train"))
    _check_has_learned(session)
    return recorder.recording


async def record_whole_calls(
    evaluator: Evaluator, files: HarnessFiles, dataset: Dataset, items: Sequence[Item], folder: Path
) -> list[dict[str, Any]]:
    """Let a harness learn and solve some search examples once more, from the replies of its evaluation in `folder`.

    Return a step for each command, with its "command", its "arguments", the "calls" that it made, and its "value".
    """
    traces = [trace_path(folder, dataset.name, name) for name in ["learn", *(item.id for item in items)]]
    evaluator = replace(evaluator, gateway=_StoredRepliesOnly(evaluator.gateway, traces))
    node = evaluator.workers.live_nodes[0]
    async with evaluator.workers.start(node, evaluator.limits.memory_mb) as worker:
        recorder = _WholeCallsWorker(worker)
        session = Session(evaluator, dataset, recorder, node)
        await session.learn(files, dataset.items("train"))
        _check_has_learned(session)
        recorder.steps = [step for step in recorder.steps if step["command"] != "solve"]
        for item in items:
            await session.solve("search", item)
    return recorder.steps


def _check_has_learned(session: Session) -> None:
    if session.learning_failure:
        cause = last_line(str(session.learning_failure))
        raise UserError(f"The harness fails to learn ({cause}): export another.")


async def replay(recording: Recording, files: HarnessFiles, worker: WorkerConnection, seconds_per_step: float) -> None:
    """Load a harness into a new worker, and take it through the recorded steps."""
    try:
        for step in recording:
            arguments = step["fields"] | files.to_json() if step["order"] == "load" else step["fields"]
            await worker.run(_ReplayedJob(step["answers"], seconds_per_step), step["order"], **arguments)
    except HarnessFailure as failure:
        cause = last_line(str(failure))
        raise UserError(
            f"The exported harness cannot learn again ({cause}): undo any edit, or export anew."
        ) from failure


class _StoredRepliesOnly(Gateway):
    """A request with no stored reply is one that the model refused. It gets the next of the trace's refusals."""

    def __init__(self, real: Gateway, traces: Sequence[Path]) -> None:
        super().__init__(real.provider, real.meter, real.cache)
        events = (event for trace in traces for event in read_trace(trace))
        self._refusals = [event["refused"] for event in events if event["event"] == "llm" and "refused" in event]

    async def _fetch(self, request: Request, key: str) -> Completion:
        if self._refusals:
            raise Rejected(self._refusals.pop(0))
        raise UserError(_NOT_REPEATABLE)

    async def _count(self, request: Request) -> int:
        raise UserError(_NOT_REPEATABLE)


class _RecordingWorker:
    """Passes commands on to a worker, and records those that change its state."""

    def __init__(self, worker: WorkerConnection) -> None:
        self.recording: Recording = []
        self._worker = worker

    async def run(self, job: Job, command: str, **arguments: Any) -> Any:
        if command != "solve":  # That runs in a fork, and so changes nothing.
            answers: list[Any] = []
            fields = {name: value for name, value in arguments.items() if name not in ("source", "files")}
            self.recording.append({"order": command, "fields": fields, "answers": answers})

            def note(service: str, call_arguments: dict[str, Any], answer: dict[str, Any]) -> None:
                answers.append([_hash_of_call(service, call_arguments), answer])

            job = _RecordedJob(job, note)
        return await self._worker.run(job, command, **arguments)


class _WholeCallsWorker:
    """Passes commands on to a worker, and records each that succeeds, with the arguments of its calls."""

    def __init__(self, worker: WorkerConnection) -> None:
        self.steps: list[dict[str, Any]] = []
        self._worker = worker

    async def run(self, job: Job, command: str, **arguments: Any) -> Any:
        calls = []

        def note(service: str, call_arguments: dict[str, Any], answer: dict[str, Any]) -> None:
            as_given = {name: value for name, value in call_arguments.items() if name != "thread"}
            calls.append({"service": service, "arguments": as_given, "answer": answer})

        value = await self._worker.run(_RecordedJob(job, note), command, **arguments)
        self.steps.append({"command": command, "arguments": arguments, "calls": calls, "value": value})
        return value


class _RecordedJob(Job):
    """A copy of another job, which also passes each call and its answer to a function."""

    def __init__(self, job: Job, note: Callable[[str, dict[str, Any], dict[str, Any]], None]) -> None:
        vars(self).update(vars(job))
        self._note = note

    async def answer(self, service: str, arguments: dict[str, Any]) -> dict[str, Any]:
        answer = await super().answer(service, arguments)
        self._note(service, arguments, answer)
        return answer


class _ReplayedJob(Job):
    """Gives each call its recorded answer. A harness's threads may make their calls in another order this time."""

    def __init__(self, answers: Sequence[Any], seconds: float) -> None:
        super().__init__(Trace(None), {}, seconds)
        self._answers_by_call: dict[str, deque[Any]] = defaultdict(deque)
        for call, answer in answers:
            self._answers_by_call[call].append(answer)

    async def answer(self, service: str, arguments: dict[str, Any]) -> dict[str, Any]:
        answers = self._answers_by_call[_hash_of_call(service, arguments)]
        if not answers:
            raise HarnessFailure("it asks for something else than when it was exported")
        return dict(answers.popleft())


def _hash_of_call(service: str, arguments: dict[str, Any]) -> str:
    if service == "log":
        return service  # A note may hold the time, and so differ in every run.
    return digest(service, arguments)[:16]
