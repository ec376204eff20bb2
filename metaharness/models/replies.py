"""The one place that makes sense of what a provider answers: its parts, reasoning, stops, refusals and usage.

A provider converts a response with `from_chat_completion` or `from_anthropic_message`. Every reply, from any provider,
then goes through `with_reasoning_apart` and `ended_at_stops`. `failures.py` does the same for errors.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from metaharness.harness import Reply
from metaharness.models.base import Completion, Request, Usage
from metaharness.models.tokens import BYTES_PER_TOKEN

LOWEST_LOGPROB = -9999.0  # JSON has no minus infinity. OpenAI writes this in its place.

# The finish reasons of OpenAI, Anthropic, Gemini, Mistral and DeepSeek, in lower case. Any other means "stop".
_CUT_OFF = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_CALLS_TOOLS = {"tool_calls", "tool_use", "function_call"}
_REFUSED = {
    *("content_filter", "refusal", "safety", "recitation", "blocklist", "prohibited_content", "spii"),
    *("image_safety", "image_prohibited_content", "image_recitation", "language"),
    *("guardrail_intervened", "content_filtered"),
}
_ABANDONED = {"error", "abort", "insufficient_system_resource"}

_REASONING_TAG = re.compile(
    r"""
      < (?P<slash>/?) (?P<name> think | thought | thinking | reasoning ) >
    | \[ (?P<bracket_slash>/?) THINK \]
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Prompts often ask for these two tags, and the harness then wants to see them.
_TAGS_THAT_PROMPTS_ASK_FOR = ("thinking", "reasoning")
_QUOTES = "\"'`"


def from_chat_completion(body: Mapping[str, Any], request: Request, dropped: tuple[str, ...]) -> Completion:
    """Convert a response of the Chat Completions API. If it is malformed or abandoned, this raises."""
    if not body.get("choices") and (body.get("prompt_filter_results") or body.get("promptFeedback")):
        choice: Any = {"finish_reason": "content_filter"}  # The filter has blocked the prompt itself.
    else:
        choice = body["choices"][0]
    finish_reason = _finish_reason(choice.get("finish_reason"))
    message: Any = choice.get("message")
    if message is None and finish_reason in ("refusal", "length"):
        message = {}

    text, reasoning, has_refusal_part = _read_content(message.get("content"))
    separate_reasoning = message.get("reasoning") or message.get("reasoning_content") or message.get("thinking")
    reasoning = _text_in(separate_reasoning) + reasoning
    if message.get("refusal") or has_refusal_part:
        finish_reason = "refusal"

    usage = reported_usage(body)
    if usage is None:
        reply_bytes = len((text + reasoning).encode(errors="replace"))
        reply_tokens = request.max_tokens if finish_reason == "length" else reply_bytes // BYTES_PER_TOKEN
        usage = Usage(request.prompt_bytes() // BYTES_PER_TOKEN, reply_tokens)
        dropped += ("usage",)
    tool_calls = list(message.get("tool_calls") or [])
    logprobs = _logprobs_in(choice) if request.logprobs is not None else []
    reply = Reply(text, reasoning, tool_calls, finish_reason, usage.prompt_tokens, usage.completion_tokens, logprobs)
    return Completion(reply, usage, tuple(dict.fromkeys(dropped + ignored_parameters(request, reply))))


def ignored_parameters(request: Request, reply: Reply) -> tuple[str, ...]:
    """Return the parameters that a reply shows to have had no effect. Some servers ignore what they do not know."""
    if not reply.text:
        return ()
    ignored = []
    if request.logprobs is not None and not reply.logprobs:
        ignored.append("logprobs")
    elif request.logprobs and not any(entry["top_logprobs"] for entry in reply.logprobs):
        ignored.append("top_logprobs")
    if request.response_format and reply.finish_reason == "stop" and not request.stop:
        visible_text, _ = _split_off_reasoning(reply.text, request)
        if not _is_json(visible_text):
            ignored.append("response_format")
    return tuple(ignored)


def from_anthropic_message(message: Mapping[str, Any], dropped: tuple[str, ...]) -> Completion:
    """Convert a response of Anthropic's Messages API."""
    text, reasoning, _ = _read_content(message["content"])
    tool_calls = [_as_tool_call(block) for block in message["content"] if block["type"] == "tool_use"]
    usage = anthropic_usage(message["usage"])
    finish_reason = _finish_reason(message["stop_reason"])
    reply = Reply(text, reasoning, tool_calls, finish_reason, usage.prompt_tokens, usage.completion_tokens)
    return Completion(reply, usage, dropped)


def with_reasoning_apart(completion: Completion, request: Request) -> Completion:
    """Move any reasoning that stands in a reply's text to its field `reasoning`."""
    reply = completion.reply
    text, inline_reasoning = _split_off_reasoning(reply.text, request)
    reasoning = "\n".join(part for part in (reply.reasoning, inline_reasoning) if part)
    if not reasoning and text == reply.text:
        return completion
    # The line breaks after the reasoning are no part of the answer.
    return replace(completion, reply=replace(reply, text=text.lstrip(), reasoning=reasoning))


def ended_at_stops(completion: Completion, stops: Sequence[str]) -> Completion:
    """End a reply's text at the first stop string, whether or not the server has done so."""
    reply = completion.reply
    positions = [reply.text.index(stop) for stop in stops if stop in reply.text]
    if not positions:
        return completion
    finish_reason = "stop" if reply.truncated else reply.finish_reason
    return replace(completion, reply=replace(reply, text=reply.text[: min(positions)], finish_reason=finish_reason))


def is_blank(completion: Completion) -> bool:
    """Return whether a reply is empty, although no limit cut it off and no filter refused it."""
    reply = completion.reply
    return reply.finish_reason == "stop" and not (reply.text or reply.tool_calls)


def is_worth_sharing(completion: Completion) -> bool:
    """Return whether other runs may reuse a reply. An empty one or a refusal may well not come again."""
    return not is_blank(completion) and completion.reply.finish_reason != "refusal"


def reported_usage(body: Any) -> Usage | None:
    """Return the usage in a response of Chat Completions or of Responses, or None if it reports none."""
    try:
        usage = openai_usage(body["usage"])
    except (LookupError, TypeError, ValueError, AttributeError):
        return None
    return usage if usage.prompt_tokens > 0 and usage.completion_tokens >= 0 else None  # Some proxies send zeros.


def openai_usage(usage: Mapping[str, Any]) -> Usage:
    is_chat = "prompt_tokens" in usage
    prompt_field = "prompt_tokens" if is_chat else "input_tokens"
    completion_field = "completion_tokens" if is_chat else "output_tokens"
    details = usage.get(f"{prompt_field}_details") or {}
    prompt_tokens = int(usage[prompt_field])
    completion_tokens = int(usage.get(completion_field) or 0)  # Gemini leaves it out of a refusal.
    total_tokens = int(usage.get("total_tokens") or 0)
    return Usage(
        prompt_tokens=prompt_tokens,
        # Gemini bills for reasoning but counts it only in the total.
        completion_tokens=max(completion_tokens, total_tokens - prompt_tokens),
        cache_read_tokens=int(details.get("cached_tokens") or 0),
    )


def anthropic_usage(usage: Mapping[str, Any]) -> Usage:
    """Anthropic's `input_tokens` leaves out the cached tokens."""
    uncached = usage.get("input_tokens") or 0
    cache_read = usage.get("cache_read_input_tokens") or 0
    cache_write = usage.get("cache_creation_input_tokens") or 0
    return Usage(
        prompt_tokens=uncached + cache_read + cache_write,
        completion_tokens=usage.get("output_tokens") or 0,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )


def _logprobs_in(choice: Mapping[str, Any]) -> list[dict[str, Any]]:
    def token_and_logprob(entry: Mapping[str, Any]) -> dict[str, Any]:
        return {"token": entry["token"], "logprob": max(LOWEST_LOGPROB, entry["logprob"] or 0.0)}

    logprobs = []
    for entry in (choice.get("logprobs") or {}).get("content") or []:
        alternatives = [token_and_logprob(alternative) for alternative in entry.get("top_logprobs") or []]
        logprobs.append(token_and_logprob(entry) | {"top_logprobs": alternatives})
    return logprobs


def _finish_reason(reported: str | None) -> str:
    """Return "stop", "length", "tool_calls" or "refusal". Raise `ValueError` if the server gave up on the reply."""
    name, _, _detail = (reported or "").lower().partition(":")  # Gemini writes "content_filter: RECITATION".
    if name in _ABANDONED:
        raise ValueError("the server gave up on the reply")
    if name in _CUT_OFF:
        return "length"
    if name in _CALLS_TOOLS:
        return "tool_calls"
    return "refusal" if name in _REFUSED else "stop"


def _read_content(content: Any) -> tuple[str, str, bool]:
    """Return the text and the reasoning in a message's content, and whether a part of it is a refusal."""
    if content is None or isinstance(content, str):
        return content or "", "", False
    text = ""
    reasoning = ""
    has_refusal_part = False
    for part in content if isinstance(content, list) else [content]:
        kind = "text" if isinstance(part, str) else part.get("type", "text")
        if kind in ("thinking", "reasoning") or (isinstance(part, dict) and part.get("thought")):
            reasoning += _text_in(part)
        elif kind in ("text", "output_text"):
            text += _text_in(part)
        elif kind == "refusal":
            has_refusal_part = True
    return text, reasoning, has_refusal_part


def _text_in(value: Any) -> str:
    """Return the text of a part. Providers nest it in lists and dicts, under several names."""
    if isinstance(value, list):
        return "".join(_text_in(item) for item in value)
    if isinstance(value, dict):
        return "".join(_text_in(value.get(name)) for name in ("text", "thinking", "reasoning", "summary", "content"))
    return value if isinstance(value, str) else ""


def _as_tool_call(block: Mapping[str, Any]) -> dict[str, Any]:
    function = {"name": block["name"], "arguments": json.dumps(block["input"])}
    return {"id": block["id"], "type": "function", "function": function}


def _split_off_reasoning(text: str, request: Request) -> tuple[str, str]:
    """Return the visible part of a text, and the reasoning that it holds between tags such as `<think>`.

    The opening tag may be missing, since a chat template can put it into the prompt. The closing tag may be missing,
    since the reply can be cut off. A tag in quotes, in JSON or in a block of code is ordinary text.
    """
    if _is_json(text):
        return text, ""
    visible = ""
    reasoning: list[str] = []
    position = 0
    is_inside = False
    for tag in _reasoning_tags_in(text, request):
        piece = text[position : tag.start()]
        is_closing = bool(tag["slash"] or tag["bracket_slash"])
        if is_inside and not is_closing:
            continue
        if not is_inside and (visible + piece).count("```") % 2:
            continue
        if is_inside or (is_closing and position == 0):
            reasoning.append(piece)
        else:
            visible += piece
        is_inside = not is_closing
        position = tag.end()
    if is_inside:
        reasoning.append(text[position:])
    else:
        visible += text[position:]
    return visible, "\n".join(part.strip() for part in reasoning if part.strip())


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _reasoning_tags_in(text: str, request: Request) -> Sequence[re.Match[str]]:
    tags = []
    for tag in _REASONING_TAG.finditer(text):
        name = (tag["name"] or "").lower()
        is_asked_for = name in _TAGS_THAT_PROMPTS_ASK_FOR and f"{name}>" in str(request.messages).lower()
        before = text[tag.start() - 1 : tag.start()]
        after = text[tag.end() : tag.end() + 1]
        is_quoted = bool(before) and before in _QUOTES and after == before
        if not is_asked_for and not is_quoted:
            tags.append(tag)
    return tags
