"""Runs the `gepa` package, with the harness's source as the one text that it optimises.

The package blocks, so it runs on a thread, and hands each coroutine that it needs back to the host's task.
"""

import asyncio
import re
import threading
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from metaharness.rivals.rival_search import REPLY_FORM, RivalSearch
from metaharness.runs.records import ExampleKey

T = TypeVar("T")

_REFLECTION = "This is the harness:\n\n```\n<curr_param>\n```\n\nIt did this on some examples:\n\n<side_info>\n\n"
# GEPA skips a batch on which the parent is perfect, so with a perfect parent it would never propose, and never end.
_MAX_ROUNDS_WITHOUT_PROPOSAL = 200


class _HostHasStopped(BaseException):
    """Ends the package's thread. It is no `Exception`, so that the package's own handlers let it through."""


@dataclass
class _Request:
    """A coroutine that the package's thread wants the host to await."""

    coroutine: Coroutine[Any, Any, Any]
    result: Any = None
    done: threading.Event = field(default_factory=threading.Event)


class _Adapter:
    """The package's adapter, reflection model, stop condition and logger, in one.

    The package tries a proposal on a few examples, and asks for the rest only if it beats its parent there. With the
    paper's set-up every proposal is evaluated in full all the same, though the package sees only what it asks for.
    """

    propose_new_texts = None  # The package then uses its own way of proposing.

    def __init__(self, search: RivalSearch) -> None:
        self.requests: asyncio.Queue[_Request | None] = asyncio.Queue()  # None means that the thread has ended.
        self.host_has_stopped = threading.Event()
        self._search = search
        self._loop = asyncio.get_running_loop()
        self._has_new_proposal = False
        self._rounds_without_proposal = 0

    def reflect(self, prompt: str) -> str:
        self._has_new_proposal = True
        self._rounds_without_proposal = 0
        reply = self._await_on_host(self._search.call_model([{"role": "user", "content": prompt}]))
        # The package would leave a part of a longer fence in the code, which a model uses if its code holds a fence.
        return re.sub(r"(?m)^`{4,}", "```", reply)

    def evaluate(self, batch: list[ExampleKey], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa import EvaluationBatch

        code = candidate["harness"]
        if self._has_new_proposal:
            self._has_new_proposal = False
            self._await_on_host(self._search.submit(code, examples=batch if self._search.as_recommended else None))
        scores = self._await_on_host(self._search.scores(code, batch))
        return EvaluationBatch(outputs=scores, scores=scores, trajectories=batch if capture_traces else None)

    def make_reflective_dataset(self, candidate: Any, batch: Any, components: Any) -> Mapping[str, Sequence[Any]]:
        parent = self._search.find(candidate["harness"])
        assert parent
        return {"harness": [self._search.describe_trial(parent, example) for example in batch.trajectories]}

    def should_stop(self, state: Any) -> bool:
        self._rounds_without_proposal += 1
        is_stuck = self._rounds_without_proposal > _MAX_ROUNDS_WITHOUT_PROPOSAL
        return self._search.proposals_left <= 0 or is_stuck or self.host_has_stopped.is_set()

    def log(self, message: str) -> None:
        pass

    def _await_on_host(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """The host's own task awaits it, so that an outage or a spent budget is raised there."""
        request = _Request(coroutine)
        self._loop.call_soon_threadsafe(self.requests.put_nowait, request)
        while not request.done.wait(0.05):
            if self.host_has_stopped.is_set():
                raise _HostHasStopped
        return cast("T", request.result)


async def optimise(search: RivalSearch) -> None:
    import gepa

    adapter = _Adapter(search)
    examples = search.evaluator.examples("search")
    prompt_template = f"{search.task_description}\n\n{_REFLECTION}Write a better one. {REPLY_FORM}"

    def run_package() -> None:
        with suppress(_HostHasStopped):
            gepa.optimize(
                seed_candidate={"harness": search.source_of(search.best_seed())},
                trainset=examples,
                valset=examples,
                adapter=adapter,
                reflection_lm=adapter.reflect,
                reflection_prompt_template=prompt_template,
                stop_callbacks=adapter.should_stop,
                logger=adapter,
                run_dir=str(search.run.private / "gepa"),  # It resumes from there.
                seed=search.evaluator.seed,
            )

    thread = asyncio.ensure_future(asyncio.to_thread(run_package))
    thread.add_done_callback(lambda _: adapter.requests.put_nowait(None))
    try:
        while request := await adapter.requests.get():
            request.result = await request.coroutine
            request.done.set()
    finally:
        adapter.host_has_stopped.set()
        await thread
