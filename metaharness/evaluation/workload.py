"""How much a harness asks of the frozen model: measured, or foreseen at no cost on placeholder replies."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self, cast

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import Rejected
from metaharness.evaluation.connection import NodeLost
from metaharness.evaluation.session import Bench, learned
from metaharness.grading.grade import Grade
from metaharness.harness import Reply
from metaharness.models.base import Completion, Request, Usage
from metaharness.models.gateway import Gateway
from metaharness.models.tokens import rough_count, rough_prompt_count
from metaharness.runs.records import Result
from metaharness.tasks.base import Attempt, Episode, Service, Task

_EXAMPLES = 4  # Of each data set, that are solved on placeholder replies.
_ONLINE_EXAMPLES = 40  # Under the online protocol each training example costs a fork, so only these are tried.
_LEARNING_REPLY_TOKENS = 200
_REPLY_TOKEN_TIME = 3  # Writing a token takes about as long as reading this many.


@dataclass(frozen=True)
class Tally:
    """Model calls and their tokens. A mean may be fractional."""

    calls: float = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )

    def __mul__(self, times: float) -> "Tally":
        return Tally(self.calls * times, self.prompt_tokens * times, self.completion_tokens * times)

    @property
    def work(self) -> float:
        """A number that is about proportional to the time that the calls take."""
        return self.prompt_tokens + _REPLY_TOKEN_TIME * self.completion_tokens


@dataclass(frozen=True)
class Workload:
    learning: Tally  # Over all data sets, once for each evaluation.
    trial: Tally  # The mean for one attempt at one example.

    @classmethod
    def measured(cls, result: Result, mix: Usage) -> Self:
        """A result has one figure for the tokens of learning. They are divided as those of `mix` are."""
        written = result.learning_tokens * mix.completion_tokens / max(1, mix.prompt_tokens + mix.completion_tokens)
        learning = Tally(result.learning_calls, result.learning_tokens - written, written)
        calls = result.calls / (result.examples * result.trials)
        return cls(learning, Tally(calls, result.context_tokens, result.completion_tokens))

    def over(self, trials: float) -> Tally:
        return self.learning + self.trial * trials


async def foresee(bench: Bench, source: str) -> Workload:
    """Run a harness with its real prompts. Nothing is sent to the model, and nothing is graded."""
    if typical := bench.task.typical_trial:
        calls, usage = typical
        written = min(usage.completion_tokens, bench.gateway.provider.settings.max_tokens)
        return Workload(Tally(), Tally(1, usage.prompt_tokens, written) * calls)
    learning = solving = Tally()
    datasets = [dataset for dataset in bench.datasets if _inputs(dataset)]
    for dataset in datasets:
        with suppress(NodeLost):
            found = await _foresee_on(dataset, bench, source)
            learning += found.learning
            solving += found.trial * len(_inputs(dataset))
    return Workload(learning, solving * (1 / sum(len(_inputs(dataset)) for dataset in datasets)))


async def _foresee_on(dataset: Dataset, bench: Bench, source: str) -> Workload:
    gateway = _Placeholders(bench.gateway)
    task = cast(Task, _Ungraded(bench.task, lambda: gateway.tally.calls > 0))
    train = dataset.items("train")
    tried = train[:_ONLINE_EXAMPLES] if bench.protocol == "online" else train
    items = _inputs(dataset)
    items = items[:: max(1, len(items) // _EXAMPLES)][:_EXAMPLES]

    async with learned(replace(bench, gateway=gateway, task=task), source, dataset, tried, None) as session:
        if session.failure and gateway.tally.calls:  # It could not use a placeholder, so each example gets one call.
            call = gateway.tally * (1 / gateway.tally.calls)
            return Workload(call * max(len(train), gateway.tally.calls), call)
        learning = gateway.tally * (len(train) / len(tried) if tried else 1)
        gateway.reply_tokens = bench.task.reply_tokens or _answer_tokens(items)
        solving = Tally()
        for item in items:
            gateway.tally = Tally()
            await session.solve("search", item, 1)
            solving += gateway.tally
    return Workload(learning, solving * (1 / len(items)))


def _inputs(dataset: Dataset) -> Sequence[Item]:
    return dataset.items("search") or dataset.items("test")


def _answer_tokens(items: Sequence[Item]) -> int:
    """A model seldom gives the bare answer, so this allows for a few words around it."""
    return round(1.5 * fmean(rough_count(item.target) for item in items)) + 5


class _Placeholders(Gateway):
    """Counts calls, and answers each with filler of the expected length."""

    def __init__(self, real: Gateway) -> None:
        super().__init__(real.provider, real.meter, real.cache)
        self.tally = Tally()
        self.reply_tokens = _LEARNING_REPLY_TOKENS

    async def complete(self, request: Request, key: str) -> Completion:
        text = request.choices[0] if request.choices else "word " * min(self.reply_tokens, request.max_tokens)
        usage = Usage(rough_prompt_count(request), rough_count(text))
        self.tally += Tally(1, usage.prompt_tokens, usage.completion_tokens)
        return Completion(Reply(text, "", [], "stop", usage.prompt_tokens, usage.completion_tokens), usage)


class _Ungraded:
    """A task's services at no cost and with no side effect. It has what a session asks of a task."""

    rehearsal_calls = None

    def __init__(self, task: Task, has_replied: Callable[[], bool]) -> None:
        self._task = task
        self._has_replied = has_replied

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        real = self._task.services(attempt)

        async def tools(arguments: dict[str, Any]) -> Any:
            if self._has_replied():
                raise Rejected("the user's tools are not run on a placeholder reply")
            return await real["tools"](arguments)

        async def search(arguments: dict[str, Any]) -> Any:
            return await real["corpus.search"](arguments | {"method": "bm25"})  # As long, and it needs no embedding.

        stand_ins: dict[str, Service] = {"tools": tools, "corpus.search": search}
        return {name: stand_ins.get(name, service) for name, service in real.items()}

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        async def grade(answer: str) -> Grade:
            return Grade(0)

        yield Episode(grade)
