"""A harness's learning, as the orders that it got and the answers to what it asked.

Played to a new worker, it rebuilds the learned state with no model, grader or tool.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.evaluation.connection import Connection, Failure, Job
from metaharness.evaluation.session import Bench, Session, worker_on
from metaharness.models.base import Completion, Request
from metaharness.models.gateway import Gateway
from metaharness.runs.trace import Trace
from metaharness.storage import digest

Tape = list[dict[str, Any]]
_UNREPEATABLE = "This harness does not learn the same way twice, so it cannot be exported: seed its choices."


class _Replaying(Gateway):
    async def _fetch(self, request: Request, key: str) -> Completion:
        raise UserError(_UNREPEATABLE)

    async def _count(self, request: Request) -> int:
        raise UserError(_UNREPEATABLE)


class _Recorded(Job):
    def __init__(self, job: Job, answers: list[Any]) -> None:
        vars(self).update(vars(job))
        self._answers = answers

    async def answer(self, service: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._answers.append([_mark(service, arguments), answer := await super().answer(service, arguments)])
        return answer


class _Played(Job):
    def __init__(self, answers: Sequence[Any], seconds: float) -> None:
        super().__init__(Trace(None), {}, seconds)
        self._answers = iter(answers)

    async def answer(self, service: str, arguments: dict[str, Any]) -> dict[str, Any]:
        mark, answer = next(self._answers, (None, {}))
        if mark != _mark(service, arguments):
            raise Failure("it asks for something else than when it was exported")
        return dict(answer)


class _Recorder:
    def __init__(self, worker: Connection) -> None:
        self._worker, self.tape = worker, Tape()

    async def run(self, job: Job, order: str, **fields: Any) -> Any:
        if order != "solve":  # A fork changes nothing.
            kept = {name: value for name, value in fields.items() if name != "source"}
            self.tape.append({"order": order, "fields": kept, "answers": []})
            job = _Recorded(job, self.tape[-1]["answers"])
        return await self._worker.run(job, order, **fields)


async def record(bench: Bench, source: str, dataset: Dataset) -> Tape:
    """From the replies that the run holds, so at no cost."""
    gateway, node = bench.gateway, bench.living_nodes[0]
    bench = replace(bench, gateway=_Replaying(gateway.provider, gateway.meter, gateway.cache))
    async with worker_on(node, bench) as worker:
        session = Session(bench, dataset, recorder := _Recorder(worker), node, None)
        await session.learn(source, dataset.items("train"))
    if session.failure:
        raise UserError(f"The harness fails to learn ({str(session.failure).splitlines()[-1]}): export another.")
    return recorder.tape


async def play(tape: Tape, source: str, worker: Connection, seconds: float) -> None:
    try:
        for step in tape:
            fields = step["fields"] | ({"source": source} if step["order"] == "load" else {})
            await worker.run(_Played(step["answers"], seconds), step["order"], **fields)
    except Failure as failure:
        cause = str(failure).splitlines()[-1]
        raise UserError(
            f"The exported harness cannot learn again ({cause}): undo any edit, or export anew."
        ) from failure


def _mark(service: str, arguments: dict[str, Any]) -> str:
    return service if service == "log" else digest(service, arguments)[:16]  # A note may hold a time.
