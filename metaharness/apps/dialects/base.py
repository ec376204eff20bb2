"""What the dialects share."""

from collections.abc import Collection
from typing import Any

Json = dict[str, Any]

# These cannot change a reply. They stay out of a request, so that they do not change its cache key either.
_WITHOUT_EFFECT = (
    *("model", "stream", "stream_options", "user", "metadata", "store", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "cache_control", "include"),
)


def other_parameters(body: Json, *, translated: Collection[str]) -> Json:
    """Return the parameters of a call that a request has no field for. A provider sends those that it knows."""
    return {name: value for name, value in without_nulls(body).items() if name not in (*translated, *_WITHOUT_EFFECT)}


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def function_tool(name: str, **fields: Any) -> Json:
    return {"type": "function", "function": without_nulls({"name": name, **fields})}


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def as_content(parts: list[Json]) -> str | list[Json]:
    """Return a lone text as a string, which every server takes."""
    match parts:
        case []:
            return ""
        case [{"type": "text", "text": str(text)}]:
            return text
    return parts
