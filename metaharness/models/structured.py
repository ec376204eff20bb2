"""Structured output: a reply that follows a JSON schema, and `choices` on a provider that has only that."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from metaharness.errors import Rejected
from metaharness.models.base import Completion, Request
from metaharness.models.failures import is_too_long

_WRAPPER_TOKENS = 16  # For the JSON around a choice.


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
    choice = _choice_in(completion.reply.text, request.choices)
    if choice is None:
        return replace(completion, dropped=("choices", *dropped))
    return replace(completion, reply=replace(completion.reply, text=choice), dropped=dropped)


def with_choices_as_schema(request: Request) -> Request:
    """Providers want an object at the top of a schema, so the choice becomes its only field."""
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(dict.fromkeys(request.choices))}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    room = request.max_tokens + _WRAPPER_TOKENS
    return request.model_copy(update={"choices": [], "stop": [], "response_format": schema, "max_tokens": room})


def for_openai(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the `response_format` of a Chat Completions call."""
    if schema == {"type": "object"}:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": _is_strict(schema)}}


def _is_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only if each object in it requires all its properties, and allows no others."""
    if isinstance(schema, list):
        return all(_is_strict(part) for part in schema)
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        requires_all = all(name in schema.get("required", []) for name in schema.get("properties", {}))
        if not requires_all or schema.get("additionalProperties") is not False:
            return False
    return all(_is_strict(part) for part in schema.values())


def _choice_in(text: str, choices: list[str]) -> str | None:
    try:
        answer = json.loads(text)["answer"]
    except (ValueError, LookupError, TypeError):
        return None
    return str(answer) if answer in choices else None
