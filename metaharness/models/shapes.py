"""Puts a request into the shapes that the providers' APIs take.

It needs only the standard library, since a standalone export carries a copy of it.
"""

import json
from collections.abc import Mapping
from typing import Any

CHOICE_WRAPPER_TOKENS = 16  # For the JSON around a choice.


def bare_schema(given: dict[str, Any] | None) -> Any:
    """Return the schema in a `response_format`, which may also have one of OpenAI's own forms."""
    match given:
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
        case {"type": "json_object" | "json_schema"}:
            return {"type": "object"}
        case {"type": "text"}:
            return None
    return given or None


def schema_of_choices(choices: list[str]) -> dict[str, Any]:
    """Providers want an object at the top of a schema, so the choice becomes its only field."""
    return {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(dict.fromkeys(choices))}},
        "required": ["answer"],
        "additionalProperties": False,
    }


def openai_response_format(schema: dict[str, Any]) -> dict[str, Any]:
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


def choice_in(text: str, choices: list[str]) -> str | None:
    try:
        answer = json.loads(text)["answer"]
    except (ValueError, LookupError, TypeError):
        return None
    return str(answer) if answer in choices else None


def anthropic_body(request: Mapping[str, Any]) -> dict[str, Any]:
    """Translate a request into the body of a Messages call, without the model's name."""
    system = []
    messages = []
    for message in request["messages"]:
        blocks = _content_blocks(message.get("content"))
        if message["role"] in ("system", "developer"):
            system += blocks
        elif message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
            messages.append({"role": "user", "content": [result]})  # The API joins consecutive turns of one role.
        else:
            blocks += [_tool_use_block(call) for call in message.get("tool_calls") or []]
            if blocks:
                messages.append({"role": message["role"], "content": blocks})

    body: dict[str, Any] = {"messages": messages, "max_tokens": request["max_tokens"]}
    if system:
        body["system"] = system
    if request.get("tools"):
        body["tools"] = [_tool_definition(tool) for tool in request["tools"]]
    stops = [stop for stop in request.get("stop", ()) if stop.strip()]  # The API refuses the others.
    if stops:
        body["stop_sequences"] = stops
    return body


def _content_blocks(content: Any) -> list[dict[str, Any]]:
    """Translate the content of a message, which is a string, a list of parts or None."""
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    blocks = []
    for part in content or []:
        if part["type"] == "image_url":
            blocks.append({"type": "image", "source": _image_source(part["image_url"]["url"])})
        elif part["text"]:  # The API refuses an empty block.
            blocks.append({"type": "text", "text": part["text"]})
    return blocks


def _image_source(url: str) -> dict[str, str]:
    """Translate an image's URL, which either holds the image in base64 or points to it."""
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    if data:
        return {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "url", "url": url}


def _tool_definition(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool["function"]
    return {
        "name": function["name"],
        "description": function.get("description", ""),
        "input_schema": function.get("parameters", {"type": "object"}),
    }


def _tool_use_block(call: dict[str, Any]) -> dict[str, Any]:
    """Translate one of OpenAI's tool calls into a `tool_use` block."""
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": json.loads(function["arguments"])}
