"""OpenAI's Chat Completions API."""

from collections.abc import Sequence

from metaharness.apps.dialects.base import Json, other_parameters, without_nulls
from metaharness.errors import Rejected
from metaharness.harness import Reply

_SAME_FIELDS = ("messages", "temperature", "tools", "response_format")
_TRANSLATED = (*_SAME_FIELDS, "max_tokens", "max_completion_tokens", "stop", "logprobs", "top_logprobs", "n")
_MAX_CHOICES = 128


def to_requests(body: Json) -> list[Json]:
    """Return a request for each choice that the call asks for."""
    stop = body.get("stop")
    request = {
        **{name: body.get(name) for name in _SAME_FIELDS},
        "max_tokens": body.get("max_completion_tokens") or body.get("max_tokens"),
        "stop": [stop] if isinstance(stop, str) else stop,
        "logprobs": (body.get("top_logprobs") or 0) if body.get("logprobs") else None,
        "options": other_parameters(body, translated=_TRANSLATED),
    }
    choices = body.get("n") or 1
    if not 1 <= choices <= _MAX_CHOICES:
        raise Rejected(f"n is from 1 to {_MAX_CHOICES}")
    return [without_nulls(request)] * choices


def to_response(body: Json, replies: Sequence[Reply]) -> Json:
    prompt_tokens = replies[0].prompt_tokens
    completion_tokens = sum(reply.completion_tokens for reply in replies)
    return {
        "id": "chatcmpl-0",
        "object": "chat.completion",
        "created": 0,
        "model": body["model"],
        "choices": [_choice(index, reply) for index, reply in enumerate(replies)],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        },
    }


def to_chunks(body: Json, response: Json) -> list[Json]:
    head = {name: response[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    chunks = []
    for choice in response["choices"]:
        delta = dict(choice["message"])
        if "tool_calls" in delta:
            delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(delta["tool_calls"])]
        steps = [
            {"delta": {"role": delta.pop("role")}, "finish_reason": None},
            {"delta": delta, "logprobs": choice["logprobs"], "finish_reason": None},
            {"delta": {}, "finish_reason": choice["finish_reason"]},
        ]
        chunks += [head | {"choices": [{"index": choice["index"], **step}]} for step in steps]
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append(head | {"choices": [], "usage": response["usage"]})
    return chunks


def _choice(index: int, reply: Reply) -> Json:
    message = reply.message
    if reply.tool_calls and not reply.text:
        message["content"] = None
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    finish_reason = "tool_calls" if reply.tool_calls else "stop"
    if reply.finish_reason in ("length", "content_filter"):
        finish_reason = reply.finish_reason
    logprobs = [{"top_logprobs": [], **token} for token in reply.logprobs]
    return {
        "index": index,
        "message": message,
        "finish_reason": finish_reason,
        "logprobs": {"content": logprobs} if logprobs else None,
    }
