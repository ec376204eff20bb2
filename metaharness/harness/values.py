"""Converts between JSON values, which inputs, targets and answers may be, and the text that a model reads."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_CODE_FENCE = re.compile(r"(?m)^```.*\n?")
_MAX_OPENING_BRACKETS = 20


def is_conversation(value: Any) -> bool:
    """Return whether a value is a list of chat messages."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(message, dict) and "role" in message for message in value)


def as_text(value: Any, images: Sequence[str] = ()) -> str:
    """Return an input as text for a prompt. A dict gets a line for each key, and a conversation one for each turn.

    The path of each of the `images` is written as "[image]", since a file's name may give the answer away.
    """
    if images:
        paths = "|".join(re.escape(path) for path in sorted(images, key=len, reverse=True))
        return re.sub(paths, "[image]", as_text(value))
    if is_conversation(value):
        return "\n".join(f"{message['role']}: {_text_of_message(message)}" for message in value)
    if isinstance(value, dict):
        return "\n".join(f"{key}:{_text_after_key(member)}" for key, member in value.items())
    return as_json_text(value)


def as_json_text(value: Any) -> str:
    """Return a string as it is, None as an empty string, and any other value as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_json(text: str) -> Any:
    """Return the JSON value that a reply is, or else the first object or list in it, or else the reply itself."""
    unfenced = _CODE_FENCE.sub("", text)
    decoder = json.JSONDecoder(parse_constant=str)  # NaN is not JSON, so it stays text.
    with suppress(ValueError, RecursionError):
        value = decoder.decode(unfenced)
        return text if value is None else value
    for bracket in list(re.finditer(r"[{\[]", unfenced))[:_MAX_OPENING_BRACKETS]:
        with suppress(ValueError, RecursionError):
            value, _ = decoder.raw_decode(unfenced, bracket.start())
            return value
    return text


def leaves_of(value: Any) -> list[Any]:
    """Return the strings, numbers and other plain values inside a value, without its keys."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [leaf for member in value for leaf in leaves_of(member)]
    return [value]


def _text_after_key(member: Any) -> str:
    if is_conversation(member):
        return f"\n{as_text(member)}"
    if isinstance(member, list) and member:
        return "".join(f"\n- {as_json_text(element)}" for element in member)
    return f" {as_json_text(member)}"


def _text_of_message(message: dict[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        content = " ".join(_text_of_part(part) for part in content)
    return as_json_text(content or message.get("tool_calls"))


def _text_of_part(part: Any) -> str:
    if isinstance(part, dict):
        return str(part.get("text", f"[{part.get('type')}]"))
    return str(part)
