"""Estimates tokens without a tokenizer.

It needs only the standard library, since a standalone export carries a copy of it.
"""

import json
import math
import re
from typing import Any

_TEMPLATE_TOKENS = 4  # What a chat template adds around each message.
_IMAGE_TOKENS = 1600
_ASCII_TOKEN = re.compile(
    r"""
      [A-Z]?[a-z]{1,7}        # A short word, or a piece of a long one.
    | [A-Z]{1,2}              # Capitals, as in chemical formulas, split finely.
    | [ ]?[0-9]{1,3}          # Up to three digits.
    | [!-/:-@\[-`{-~]         # Punctuation.
    | \n+ | [ \t]{2,8}        # Line breaks and indentation.
    """,
    re.VERBOSE,
)


def rough_count(text: str) -> int:
    """Estimate a text's tokens without a tokenizer. The estimate errs on the high side, most of all outside English."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)  # Two for a Chinese character.
    return len(_ASCII_TOKEN.findall(text)) + math.ceil(0.75 * extra_bytes)


def parts_of(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for message in messages:
        content = message.get("content") or ""
        parts += content if isinstance(content, list) else [{"type": "text", "text": content}]
    return parts


def of_prompt(messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> int:
    """Estimate the tokens of a prompt's messages and tools without a tokenizer."""
    total = rough_count(json.dumps(tools)) if tools else 0
    for message in messages:
        total += _TEMPLATE_TOKENS + rough_count(str(message.get("tool_calls") or ""))
    for part in parts_of(messages):
        total += rough_count(part.get("text") or "") if part["type"] == "text" else _IMAGE_TOKENS
    return total
