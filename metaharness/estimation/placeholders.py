"""Predicts a harness's workload by running it on placeholder replies. No model is called, and nothing is graded."""

import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from statistics import fmean
from typing import Any, cast

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import Rejected
from metaharness.estimation.workload import Tally, Workload
from metaharness.evaluation.connection import NodeLost
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.session import open_session
from metaharness.grading.grade import Grade
from metaharness.harness import Reply
from metaharness.models.base import Completion, Request, Usage
from metaharness.models.gateway import Gateway
from metaharness.models.rough_tokens import rough_count
from metaharness.models.tokens import rough_prompt_count
from metaharness.runs.harness_files import HarnessFiles
from metaharness.tasks.base import Attempt, Episode, Service, Task

_EXAMPLES = 4  # Of each data set, that are solved.
_ONLINE_TRAINING_EXAMPLES = 40  # Under the online protocol each one costs a fork, so only these are tried.
_LEARNING_REPLY_TOKENS = 200


async def predict_workload(evaluator: Evaluator, files: HarnessFiles) -> Workload:
    """Return the workload that a harness's real prompts imply, or the task's typical one if it has that."""
    if evaluator.task.typical_trial:
        calls, usage = evaluator.task.typical_trial
        reply_tokens = min(usage.completion_tokens, evaluator.gateway.provider.settings.max_tokens)
        return Workload(learning=Tally(), trial=Tally(1, usage.prompt_tokens, reply_tokens) * calls)

    learning = Tally()
    all_trials = Tally()
    datasets = [dataset for dataset in evaluator.datasets if _evaluated_items(dataset)]
    for dataset in datasets:
        with suppress(NodeLost):
            workload = await _predict_on_dataset(evaluator, files, dataset)
            learning += workload.learning
            all_trials += workload.trial * len(_evaluated_items(dataset))
    item_count = sum(len(_evaluated_items(dataset)) for dataset in datasets)
    return Workload(learning, all_trials * (1 / item_count))


def on_placeholders(evaluator: Evaluator) -> Evaluator:
    """Return an evaluator that calls no model, and grades nothing."""
    gateway = _PlaceholderGateway(evaluator.gateway)
    task = _HarmlessTask(evaluator.task, has_had_a_placeholder=lambda: gateway.tally.calls > 0)
    return replace(evaluator, gateway=gateway, task=task)


def describe_basis(task: Task, workloads: Sequence[Workload]) -> str:
    """Return a clause that tells the user what predicted workloads rest on."""
    if task.typical_trial:
        calls, usage = task.typical_trial
        return f"assuming {calls} calls a trial, of {usage.prompt_tokens:,} tokens in and {usage.completion_tokens} out"
    trials = sum((workload.trial for workload in workloads), Tally())
    reply_tokens = trials.completion_tokens / trials.calls if trials.calls else 0
    return f"from the real prompts, with replies of about {reply_tokens:,.0f} tokens"


async def _predict_on_dataset(evaluator: Evaluator, files: HarnessFiles, dataset: Dataset) -> Workload:
    evaluator = on_placeholders(evaluator)
    gateway = cast("_PlaceholderGateway", evaluator.gateway)
    train = dataset.items("train")
    tried_train = train[:_ONLINE_TRAINING_EXAMPLES] if evaluator.protocol == "online" else train
    items = _evaluated_items(dataset)
    stride = max(1, len(items) // _EXAMPLES)
    tried_items = items[::stride][:_EXAMPLES]

    async with open_session(evaluator, files, dataset, tried_train) as session:
        if session.learning_failure and gateway.tally.calls:
            # The harness could not use a placeholder. Assume one call like those for each example.
            mean_call = gateway.tally * (1 / gateway.tally.calls)
            return Workload(learning=mean_call * max(len(train), gateway.tally.calls), trial=mean_call)
        learning = gateway.tally * (len(train) / len(tried_train) if tried_train else 1)

        gateway.reply_tokens = evaluator.task.reply_tokens or _expected_reply_tokens(tried_items)
        solving = Tally()
        for item in tried_items:
            gateway.tally = Tally()
            await session.solve("search", item)
            solving += gateway.tally
    return Workload(learning, solving * (1 / len(tried_items)))


def _evaluated_items(dataset: Dataset) -> Sequence[Item]:
    """Return the search split, or the test split of a data set that is only tested on."""
    return dataset.items("search") or dataset.items("test")


def _expected_reply_tokens(items: Sequence[Item]) -> int:
    """A model seldom gives the bare answer, so this allows for a few words around it."""
    return round(1.5 * fmean(rough_count(item.target) for item in items)) + 5


class _PlaceholderGateway(Gateway):
    """Counts calls, and answers each with filler of the expected length."""

    def __init__(self, real: Gateway) -> None:
        super().__init__(real.provider, real.meter, real.cache)
        self.may_call_model = real.may_call_model
        self.tally = Tally()
        self.reply_tokens = _LEARNING_REPLY_TOKENS

    async def complete(self, request: Request, key: str) -> Completion:
        text = request.choices[0] if request.choices else "word " * min(self.reply_tokens, request.max_tokens)
        if request.response_format:
            text = json.dumps(_filler_for(request.response_format))
        usage = Usage(rough_prompt_count(request), rough_count(text))
        self.tally += Tally(1, usage.prompt_tokens, usage.completion_tokens)
        return Completion(Reply(text, "", [], "stop", usage.prompt_tokens, usage.completion_tokens), usage)


def _filler_for(schema: Any) -> Any:
    """Return a value that follows the plainer parts of a JSON schema."""
    match schema:
        case {"enum": [first, *_]}:
            return first
        case {"properties": dict(properties)}:
            return {name: _filler_for(member) for name, member in properties.items()}
        case {"type": "array"}:
            return [_filler_for(schema.get("items"))]
        case {"type": "object"}:
            return {}
        case {"type": "integer" | "number"}:
            return 1
        case {"type": "boolean"}:
            return True
    return "word"


class _HarmlessTask(Task):
    """Offers another task's services in a form that costs nothing and has no side effect, and grades nothing."""

    def __init__(self, task: Task, has_had_a_placeholder: Callable[[], bool]) -> None:
        self.reply_tokens = task.reply_tokens
        self._task = task
        self._has_had_a_placeholder = has_had_a_placeholder

    def takes_json_answers(self, dataset: Dataset) -> bool:
        return True

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        real_services = self._task.services(attempt)

        async def call_tool(arguments: dict[str, Any]) -> Any:
            if self._has_had_a_placeholder():
                raise Rejected("the user's tools are not run on a placeholder reply")
            return await real_services["tools"](arguments)

        async def search_corpus(arguments: dict[str, Any]) -> Any:
            # BM25 gives hits of the same length as any other method, and needs no embeddings.
            return await real_services["corpus.search"](arguments | {"method": "bm25"})

        stand_ins: dict[str, Service] = {"tools": call_tool, "corpus.search": search_corpus}
        return {name: stand_ins.get(name, service) for name, service in real_services.items()}

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        async def grade(answer: str) -> Grade:
            return Grade(0)

        yield Episode(grade)
