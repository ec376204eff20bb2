"""Anthropic's Messages API."""

import json
from typing import Any

from metaharness.apps.dialects.base import Json, as_content, function_tool, other_parameters, tool_call, without_nulls
from metaharness.errors import Rejected
from metaharness.harness import Reply, read_json

_TRANSLATED = (
    *("messages", "system", "max_tokens", "temperature", "stop_sequences"),
    *("tools", "tool_choice", "output_config", "output_format"),
)
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


def to_request(body: Json) -> Json:
    conversation = []
    if body.get("system"):
        conversation.append({"role": "system", "content": _content(_blocks_of(body["system"]))})
    for message in body["messages"]:
        conversation += _as_chat_messages(message)

    output_config = body.get("output_config") or {}
    output_format = output_config.get("format") or body.get("output_format") or {}
    options = {
        **other_parameters(body, translated=_TRANSLATED),
        "tool_choice": _tool_choice(body.get("tool_choice")),
        "reasoning_effort": output_config.get("effort"),
    }
    request = {
        "messages": conversation,
        "max_tokens": body.get("max_tokens"),
        "temperature": body.get("temperature"),
        "stop": body.get("stop_sequences"),
        "tools": [_tool(tool) for tool in body.get("tools") or []],
        "response_format": output_format.get("schema"),
        "options": without_nulls(options),
    }
    return without_nulls(request)


def to_response(body: Json, reply: Reply) -> Json:
    content: list[Json] = []
    if reply.text or not reply.tool_calls:
        content.append({"type": "text", "text": reply.text})
    for call in reply.tool_calls:
        arguments = read_json(call["function"]["arguments"])
        block = {"type": "tool_use", "id": call["id"], "name": call["function"]["name"]}
        content.append(block | {"input": arguments if isinstance(arguments, dict) else {}})
    stop_reason = "tool_use" if reply.tool_calls else "end_turn"
    return {
        "id": "msg_0",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": "max_tokens" if reply.truncated else stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": reply.prompt_tokens, "output_tokens": reply.completion_tokens},
    }


def to_events(response: Json) -> list[Json]:
    usage = response["usage"]
    empty_message: Json = response | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    events: list[Json] = [{"type": "message_start", "message": empty_message}]
    for index, block in enumerate(response["content"]):
        if block["type"] == "text":
            empty_block = block | {"text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        else:
            empty_block = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty_block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    return [*events, {"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]


def _as_chat_messages(message: Json) -> list[Json]:
    """In a chat, each result of a tool is a message of its own."""
    results = []
    calls = []
    other_blocks = []
    for block in _blocks_of(message["content"]):
        if block["type"] == "tool_result":
            content = _content(_blocks_of(block.get("content") or ""))
            results.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": content})
        elif block["type"] == "tool_use":
            calls.append(tool_call(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False)))
        elif block["type"] not in ("thinking", "redacted_thinking"):
            other_blocks.append(block)
    if results and not other_blocks:
        return results
    rest = {"role": message["role"], "content": _content(other_blocks), "tool_calls": calls or None}
    return [*results, without_nulls(rest)]


def _blocks_of(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _content(blocks: list[Json]) -> str | list[Json]:
    parts: list[Json] = []
    for block in blocks:
        match block:
            case {"type": "text", "text": text} | {"type": "document", "source": {"type": "text", "data": text}}:
                parts.append({"type": "text", "text": text})
            case {"type": "image", "source": {"url": url}}:
                parts.append({"type": "image_url", "image_url": {"url": url}})
            case {"type": "image", "source": {"media_type": media_type, "data": data}}:
                parts.append({"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}})
            case _:
                raise Rejected(f"the gateway cannot pass on content of the type {block['type']}")
    return as_content(parts)


def _tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        raise Rejected(f"the gateway passes on only the application's own tools, and not {tool.get('type')}")
    return function_tool(tool["name"], description=tool.get("description"), parameters=tool["input_schema"])


def _tool_choice(choice: Json | None) -> str | Json | None:
    if choice is None:
        return None
    return function_tool(choice["name"]) if choice["type"] == "tool" else _TOOL_CHOICES[choice["type"]]
