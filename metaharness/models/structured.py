"""Structured output: a reply that follows a JSON schema, and `choices` on a provider that has only that."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from metaharness.errors import Rejected
from metaharness.models import shapes
from metaharness.models.base import Completion, Request
from metaharness.models.failures import is_too_long


async def choose_through_schema(request: Request, send: Callable[[Request], Awaitable[Completion]]) -> Completion:
    """Hold a reply to the request's `choices` with a schema. If that has no effect, list them as dropped."""
    plain = request.model_copy(update={"choices": []})
    try:
        completion = await send(with_choices_as_schema(request))
    except Rejected as refusal:  # A provider may limit the number of choices, for example.
        if is_too_long(refusal):
            raise
        completion = await send(plain)
    dropped = tuple(name for name in completion.dropped if name != "response_format")
    choice = shapes.choice_in(completion.reply.text, request.choices)
    if choice is None:
        return replace(completion, dropped=("choices", *dropped))
    return replace(completion, reply=replace(completion.reply, text=choice), dropped=dropped)


def with_choices_as_schema(request: Request) -> Request:
    schema = shapes.schema_of_choices(request.choices)
    room = request.max_tokens + shapes.CHOICE_WRAPPER_TOKENS
    return request.model_copy(update={"choices": [], "stop": [], "response_format": schema, "max_tokens": room})
