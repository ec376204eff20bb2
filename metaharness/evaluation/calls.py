"""The host's side of `ctx.llm`, `ctx.count_tokens` and `ctx.embed`. Calls are checked, capped and traced."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from metaharness.data.images import names_image_files, with_files_inlined
from metaharness.errors import FailsAlone, Rejected
from metaharness.evaluation.limits import LimitExceeded
from metaharness.models.base import Completion, Request, Sendable, Strict, checked
from metaharness.models.embeddings import Embeddings
from metaharness.models.gateway import Gateway, Scope
from metaharness.runs.trace import Trace
from metaharness.tasks.base import Attempt, ModelUse, TrialCost

_MAX_TOKEN_COUNTS = 20_000  # For one example, or for learning.
# At each end of a refused prompt, and of each of its messages.
_REFUSED_MESSAGES_KEPT = 2
_REFUSED_CHARACTERS_KEPT = 500


class ModelCalls:
    """Serves `ctx.llm` for one trial, or for one harness's learning, and counts what it uses."""

    def __init__(
        self,
        gateway: Gateway,
        scope: Scope,
        trace: Trace,
        max_calls: int,
        temperature: float | None = None,
        images: Mapping[str, Path] | None = None,
        max_tokens: int | None = None,
    ) -> None:
        """`temperature`, if given, replaces a temperature of 0. `images` are the files that a request may name."""
        self.cost = TrialCost()
        self.dropped: set[str] = set()  # The parameters that the harness gave, and the provider lacks.
        self.provider_failed = False  # Whether the provider has kept failing on a request.
        self._images = images or {}
        self.use = ModelUse(calls=0, context_tokens=0, completion_tokens=0)
        self._gateway = gateway
        self._scope = scope
        self._trace = trace
        self._max_calls = max_calls
        self._max_tokens = max_tokens
        self._temperature = temperature
        self._requests_made = 0  # Unlike `use.calls`, this counts those that were refused.
        self._last_conversation: list[dict[str, Any]] = []

    @property
    def calls_left(self) -> int:
        return self._max_calls - self._requests_made

    async def __call__(self, arguments: dict[str, Any]) -> list[dict[str, Any]]:
        """Answer a batch of requests concurrently, and return the replies in order."""
        raw_requests = arguments.get("requests")
        if not isinstance(raw_requests, list):
            raise Rejected("bad request: no list of requests")
        self._requests_made += len(raw_requests)
        if self._requests_made > self._max_calls:
            raise LimitExceeded(f"over the cap of {self._max_calls} model calls")

        began_at = self.cost.seconds
        gateway = self._gateway.for_model(str(arguments.get("model")))
        requests = [self._checked_request(raw, gateway) for raw in raw_requests]
        thread = str(arguments.get("thread", ""))
        sent = [self._with_image_files(request) for request in requests]
        keys = [self._scope.key(gateway.provider.identity, request, thread) for request in sent]
        answers = await asyncio.gather(*map(gateway.complete, sent, keys), return_exceptions=True)
        for request, answer in zip(requests, answers, strict=True):
            if isinstance(answer, Completion | Rejected):
                self._record(request, answer, gateway)
            if isinstance(answer, FailsAlone):
                self.provider_failed = True
        self._add_cost(answers, gateway, began_at)
        for raw_request, answer in zip(raw_requests, answers, strict=True):
            if isinstance(answer, Completion):
                self.dropped |= set(answer.dropped) & {*raw_request, *raw_request.get("options", ()), "top_logprobs"}
        _raise_any_error(answers)
        if self._max_tokens is not None and self.use.context_tokens + self.use.completion_tokens > self._max_tokens:
            raise LimitExceeded(f"over the cap of {self._max_tokens} tokens")
        return [vars(answer.reply) for answer in answers if isinstance(answer, Completion)]

    def _checked_request(self, raw_request: Any, gateway: Gateway) -> Request:
        request = gateway.request(raw_request)
        if self._temperature and not request.temperature:
            return request.model_copy(update={"temperature": self._temperature})
        return request

    def _with_image_files(self, request: Request) -> Request:
        if not names_image_files(request.messages):
            return request
        return request.model_copy(update={"messages": with_files_inlined(request.messages, self._images)})

    def _add_cost(self, answers: Sequence[Completion | BaseException], gateway: Gateway, began_at: float) -> None:
        """The calls of a batch run side by side, so it takes as long as its slowest."""
        completions = [answer for answer in answers if isinstance(answer, Completion)]
        seconds = max((completion.seconds or 0 for completion in completions), default=0)
        usd = sum(gateway.cost(completion.usage).usd for completion in completions)
        self.cost.add(seconds, usd, began_at=began_at)

    def _record(self, request: Request, answer: Completion | Rejected, gateway: Gateway) -> None:
        # To keep a long conversation's trace short, `repeats` stands for the messages that the call before it had.
        repeats = min(_shared_start(self._last_conversation, request.messages), len(request.messages) - 1)
        request_fields = {"repeats": repeats, **dict(request), "messages": request.messages[repeats:]}
        event = _without_empty_values(request_fields, but="temperature")
        if gateway is not self._gateway:
            event["model"] = gateway.provider.settings.name
        if request.logprobs is not None:
            event["logprobs"] = request.logprobs
        if isinstance(answer, Rejected):
            event["messages"] = _shortened(event["messages"])
            self._trace.add("llm", **event, refused=str(answer))
            self._last_conversation = request.messages[:repeats]
            return

        reply = answer.reply
        event["reply"] = _without_empty_values(vars(reply), but="text")
        if answer.seconds is not None:
            event["seconds"] = answer.seconds
        if gateway.tariff:
            event["usd"] = round(gateway.cost(answer.usage).usd, 9)
        if answer.dropped:
            event["dropped"] = answer.dropped
        if "temperature" in answer.dropped:
            event["temperature"] = None  # The provider has used its own.
        self._trace.add("llm", **event)
        self._last_conversation = [*request.messages, reply.message]
        self.use = ModelUse(
            calls=self.use.calls + 1,
            context_tokens=self.use.context_tokens + reply.prompt_tokens,
            completion_tokens=self.use.completion_tokens + reply.completion_tokens,
            truncated=self.use.truncated + reply.truncated,
        )


def _shortened(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the two ends of a refused prompt. A harness may try many long ones, and the model has read none."""
    if len(messages) > 2 * _REFUSED_MESSAGES_KEPT:
        gap = {"role": "user", "content": f"[{len(messages) - 2 * _REFUSED_MESSAGES_KEPT:,} messages are not stored]"}
        messages = [*messages[:_REFUSED_MESSAGES_KEPT], gap, *messages[-_REFUSED_MESSAGES_KEPT:]]
    shortened = []
    for message in messages:
        content = message.get("content")
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        left_out = len(text) - 2 * _REFUSED_CHARACTERS_KEPT
        if left_out > 0:
            ends = text[:_REFUSED_CHARACTERS_KEPT], text[-_REFUSED_CHARACTERS_KEPT:]
            message = message | {"content": f" [{left_out:,} characters are not stored] ".join(ends)}
        shortened.append(message)
    return shortened


def _raise_any_error(answers: Sequence[Completion | BaseException]) -> None:
    """An outage or a spent budget leaves the example pending, so it is raised before a refusal, which would fail it."""
    errors = [answer for answer in answers if isinstance(answer, BaseException)]
    for error in errors:
        if not isinstance(error, Rejected):
            raise error
    if errors:
        raise errors[0]


def _shared_start(first: Sequence[Any], second: Sequence[Any]) -> int:
    """Return how many items at the start of two sequences are equal."""
    length = 0
    for first_item, second_item in zip(first, second, strict=False):
        if first_item != second_item:
            break
        length += 1
    return length


def _without_empty_values(fields: dict[str, Any], *, but: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value or name == but}


class TokenCounts:
    """Serves `ctx.count_tokens`. It is free and is not traced, but it takes the host's time, so it has a cap."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._counts_made = 0

    async def __call__(self, arguments: dict[str, Any]) -> int:
        self._counts_made += 1
        if self._counts_made > _MAX_TOKEN_COUNTS:
            raise LimitExceeded(f"over the cap of {_MAX_TOKEN_COUNTS:,} counts of tokens")
        return await self._gateway.count_tokens(self._gateway.request(arguments))


class _EmbedRequest(Strict):
    texts: list[Sendable] = Field(max_length=20_000)
    model: str = ""  # An application names one.


class EmbedCalls:
    """Serves `ctx.embed`."""

    def __init__(self, embeddings: Embeddings, attempt: Attempt) -> None:
        self._embeddings = embeddings
        self._attempt = attempt

    async def __call__(self, arguments: dict[str, Any]) -> Any:
        request = checked(_EmbedRequest, arguments)
        embeddings = self._embeddings.other_models.get(request.model, self._embeddings)
        if not embeddings.installed:
            raise Rejected("this run has no embedder: that needs the [local] extra, or embedder=openai")
        began_at = self._attempt.cost.seconds
        vectors = await embeddings.embed(request.texts)
        seconds, usd = embeddings.first_cost_of(request.texts)
        self._attempt.cost.add(seconds, usd, began_at=began_at)
        self._attempt.record("embed", texts=request.texts, seconds=round(seconds, 4))
        return vectors.tolist()
