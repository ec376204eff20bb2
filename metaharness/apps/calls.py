"""Answers the API calls that an application makes while it works on one example."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from metaharness.apps.dialects import chat, embeddings, messages, responses
from metaharness.apps.dialects.base import Json
from metaharness.errors import Rejected
from metaharness.evaluation.job import Job
from metaharness.harness import Reply

# Takes the name of a service and its arguments, as `Job.answer` does.
AnswerCall = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]

# A stored reply is held back this long, so that calls that were made side by side overlap in a replay too.
_LEAST_REPLY_SECONDS = 0.025


@dataclass(frozen=True)
class AllowedModels:
    chat: Collection[str]
    embedding: Collection[str]


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    content_type: str = "application/json"

    @classmethod
    def refusal(cls, message: str, status: int = 400) -> "Response":
        """Return an error in a shape that OpenAI's and Anthropic's clients both read. They retry no 4xx of these."""
        error = {"type": "invalid_request_error", "message": message, "param": None, "code": None}
        return cls(status, json.dumps({"type": "error", "error": error}).encode())


class _AlreadyTraced(Rejected):
    """A service has refused a call."""


class AppCalls:
    def __init__(self, job: Job, answer: AnswerCall, models: AllowedModels) -> None:
        self.job = job
        # A cap or an outage is put here, and ends the example. If it were only sent, the application could catch it.
        self.fatal_error: asyncio.Future[Exception] = asyncio.Future()
        self._answer = answer
        self._models = models
        self._conversations: dict[str, list[Json]] = {}  # By the id of the response that each ends with.
        self._began_at = time.monotonic()
        self.in_flight = 0
        self._none_in_flight = asyncio.Event()
        self._none_in_flight.set()
        self._busy_since = 0.0
        self._busy_seconds = 0.0

    @property
    def seconds_in_calls(self) -> float:
        """The time for which at least one call has been in flight."""
        return self._busy_seconds + (time.monotonic() - self._busy_since if self.in_flight else 0)

    @property
    def seconds_between_calls(self) -> float:
        return time.monotonic() - self._began_at - self.seconds_in_calls

    def raise_any_fatal_error(self) -> None:
        if self.fatal_error.done():
            raise self.fatal_error.result()

    async def wait_for_calls_in_flight(self) -> None:
        """A call that the application has not waited for is paid for all the same, so it counts for the example."""
        await self._none_in_flight.wait()
        self.raise_any_fatal_error()

    def note_refusal(self, call: str, text: str, **wanted: str) -> None:
        self.job.trace.add("refused", call=call, text=text, **wanted)
        try:
            self.job.count_output(text)
        except Exception as error:
            self._end_example(error)

    async def respond(self, method: str, path: str, body: bytes) -> Response:
        """Answer one request. `path` is what follows `/v1`."""
        try:
            with self._counted_as_in_flight():
                return await self._route(method, path, body)
        except _AlreadyTraced as refusal:
            return Response.refusal(str(refusal))
        except Rejected as refusal:
            self.note_refusal(path, str(refusal))
            return Response.refusal(str(refusal))
        except Exception as error:
            self._end_example(error)
            return Response.refusal("the example has ended")

    async def _route(self, method: str, path: str, raw_body: bytes) -> Response:
        if (method, path) == ("GET", "/models"):
            listed = [{"id": name, "object": "model", "type": "model"} for name in self._models.chat]
            return _as_json({"object": "list", "data": listed, "has_more": False})
        with _refusing_what_is_malformed():
            body = dict(json.loads(raw_body or "{}"))
        match path:
            case "/chat/completions":
                return await self._chat(body)
            case "/responses":
                return await self._responses(body)
            case "/messages":
                return await self._messages(body)
            case "/messages/count_tokens":
                with _refusing_what_is_malformed():
                    request = messages.to_request(body)
                return _as_json({"input_tokens": await self._call("count_tokens", request)})
            case "/embeddings":
                return await self._embeddings(body)
        raise Rejected(f"the gateway serves Chat Completions, Responses, Messages and embeddings, and not {path}")

    async def _chat(self, body: Json) -> Response:
        with _refusing_what_is_malformed():
            requests = chat.to_requests(body)
        response = chat.to_response(body, await self._complete(body, requests))
        if not body.get("stream"):
            return _as_json(response)
        lines = [*(json.dumps(chunk) for chunk in chat.to_chunks(body, response)), "[DONE]"]
        return Response(200, "".join(f"data: {line}\n\n" for line in lines).encode(), "text/event-stream")

    async def _responses(self, body: Json) -> Response:
        with _refusing_what_is_malformed():
            conversation = responses.conversation_of(body, self._conversations)
            request = responses.to_request(body, conversation)
        [reply] = await self._complete(body, [request])
        response = responses.to_response(body, reply, f"resp_{len(self._conversations) + 1}")
        self._conversations[response["id"]] = [*conversation, reply.message]
        return _as_events(responses.to_events(response)) if body.get("stream") else _as_json(response)

    async def _messages(self, body: Json) -> Response:
        with _refusing_what_is_malformed():
            request = messages.to_request(body)
        [reply] = await self._complete(body, [request])
        response = messages.to_response(body, reply)
        return _as_events(messages.to_events(response)) if body.get("stream") else _as_json(response)

    async def _embeddings(self, body: Json) -> Response:
        model = self._checked_model(body, self._models.embedding)
        with _refusing_what_is_malformed():
            texts = embeddings.texts_of(body)
        vectors = await self._call("embed", {"texts": texts, "model": model})
        with _refusing_what_is_malformed():
            return _as_json(embeddings.to_response(body, texts, vectors))

    async def _complete(self, body: Json, requests: list[Json]) -> list[Reply]:
        model = self._checked_model(body, self._models.chat)
        began_at = time.monotonic()
        replies = await self._call("llm", {"requests": requests, "model": model})
        await asyncio.sleep(began_at + _LEAST_REPLY_SECONDS - time.monotonic())
        return [Reply(**reply) for reply in replies]

    def _checked_model(self, body: Json, allowed: Collection[str]) -> str:
        model = str(body.get("model"))
        if model not in allowed:
            message = f"the models are frozen, and {model} is not among them ({', '.join(allowed)})"
            self.note_refusal("llm", message, model=model)
            raise _AlreadyTraced(message)
        return model

    async def _call(self, service: str, arguments: Json) -> Any:
        answer = await self._answer(service, arguments)
        if "refused" in answer:
            raise _AlreadyTraced(answer["refused"])
        return answer["value"]

    def _end_example(self, error: Exception) -> None:
        if not self.fatal_error.done():
            self.fatal_error.set_result(error)

    @contextmanager
    def _counted_as_in_flight(self) -> Iterator[None]:
        if not self.in_flight:
            self._busy_since = time.monotonic()
            self._none_in_flight.clear()
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1
            if not self.in_flight:
                self._busy_seconds += time.monotonic() - self._busy_since
                self._none_in_flight.set()


@contextmanager
def _refusing_what_is_malformed() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Rejected(f"bad request: {error!r}") from error


def _as_json(response: Json) -> Response:
    return Response(200, json.dumps(response).encode())


def _as_events(events: list[Json]) -> Response:
    stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Response(200, stream.encode(), "text/event-stream")
