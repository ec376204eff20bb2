"""OpenAI's Responses API."""

from collections.abc import Iterator, Mapping
from typing import Any

from metaharness.apps.dialects.base import Json, as_content, function_tool, other_parameters, tool_call, without_nulls
from metaharness.errors import Rejected
from metaharness.harness import Reply

_TRANSLATED = (
    *("input", "instructions", "previous_response_id", "max_output_tokens", "temperature"),
    *("tools", "tool_choice", "text", "reasoning"),
)


def conversation_of(body: Json, earlier: Mapping[str, list[Json]]) -> list[Json]:
    """Return a call's input as chat messages. `earlier` has the conversations that it may continue, by id."""
    previous_id = body.get("previous_response_id")
    if previous_id and previous_id not in earlier:
        raise Rejected(f"{previous_id} is no response of this example")
    conversation = list(earlier[previous_id]) if previous_id else []
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]

    for item in items:
        match item.get("type", "message"):
            case "message":
                role = "system" if item["role"] == "developer" else item["role"]
                conversation.append({"role": role, "content": _content(item["content"])})
            case "function_call":
                _add_tool_call(conversation, tool_call(item["call_id"], item["name"], item["arguments"]))
            case "function_call_output":
                conversation.append(
                    {"role": "tool", "tool_call_id": item["call_id"], "content": _content(item["output"])}
                )
            case "reasoning":
                continue
            case other:
                raise Rejected(f"the gateway cannot pass on an input of the type {other}")
    return conversation


def to_request(body: Json, conversation: list[Json]) -> Json:
    system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    text = body.get("text") or {}
    text_format = text.get("format")
    if text_format and text_format["type"] == "json_schema":
        text_format = {"type": "json_schema", "json_schema": text_format}
    tool_choice = body.get("tool_choice")
    if isinstance(tool_choice, dict):
        tool_choice = function_tool(tool_choice["name"])
    options = {
        **other_parameters(body, translated=_TRANSLATED),
        "tool_choice": tool_choice,
        "verbosity": text.get("verbosity"),
        "reasoning_effort": (body.get("reasoning") or {}).get("effort"),
    }
    request = {
        "messages": [*system, *conversation],
        "max_tokens": body.get("max_output_tokens"),
        "temperature": body.get("temperature"),
        "tools": [_tool(tool) for tool in body.get("tools") or []],
        "response_format": text_format,
        "options": without_nulls(options),
    }
    return without_nulls(request)


def to_response(body: Json, reply: Reply, response_id: str) -> Json:
    output: list[Json] = []
    if reply.text or not reply.tool_calls:
        text = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        output.append({"type": "message", "id": f"msg_{response_id}", "role": "assistant", "content": [text]})
    for call in reply.tool_calls:
        output.append({"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"], **call["function"]})
    return {
        "id": response_id,
        "object": "response",
        "created_at": 0,
        "model": body["model"],
        "status": "incomplete" if reply.truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
        "error": None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "text": body.get("text") or {"format": {"type": "text"}},
        "usage": {
            "input_tokens": reply.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": reply.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        },
    }


def to_events(response: Json) -> list[Json]:
    events: list[Json] = [{"type": "response.created", "response": response | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(response["output"]):
        events += [event | {"output_index": index} for event in _events_of_item(item)]
    events.append({"type": f"response.{response['status']}", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _events_of_item(item: Json) -> Iterator[Json]:
    if item["type"] == "function_call":
        yield {"type": "response.output_item.added", "item": item | {"arguments": "", "status": "in_progress"}}
        place = {"item_id": item["id"], "name": item["name"]}
        yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"], **place}
        yield {"type": "response.function_call_arguments.done", "arguments": item["arguments"], **place}
    else:
        [part] = item["content"]
        yield {"type": "response.output_item.added", "item": item | {"content": [], "status": "in_progress"}}
        place = {"item_id": item["id"], "content_index": 0}
        yield {"type": "response.content_part.added", "part": part | {"text": ""}, **place}
        yield {"type": "response.output_text.delta", "delta": part["text"], "logprobs": [], **place}
        yield {"type": "response.output_text.done", "text": part["text"], "logprobs": [], **place}
        yield {"type": "response.content_part.done", "part": part, **place}
    yield {"type": "response.output_item.done", "item": item}


def _add_tool_call(conversation: list[Json], call: Json) -> None:
    """In a chat, an assistant's text and all its calls are one message."""
    message: Json = {"role": "assistant", "content": ""}
    if conversation and conversation[-1]["role"] == "assistant":
        message = conversation.pop()
    conversation.append(message | {"tool_calls": [*message.get("tool_calls", []), call]})


def _content(content: Any) -> str | list[Json]:
    if isinstance(content, str):
        return content
    parts: list[Json] = []
    for part in content:
        if part["type"] in ("input_text", "output_text"):
            parts.append({"type": "text", "text": part["text"]})
        elif part["type"] == "input_image":
            image = without_nulls({"url": part["image_url"], "detail": part.get("detail")})
            parts.append({"type": "image_url", "image_url": image})
        else:
            raise Rejected(f"the gateway cannot pass on content of the type {part['type']}")
    return as_content(parts)


def _tool(tool: Json) -> Json:
    if tool["type"] != "function":
        raise Rejected(f"the gateway passes on only function tools, since it cannot meter {tool['type']}")
    return function_tool(tool["name"], **{name: tool.get(name) for name in ("description", "parameters", "strict")})
