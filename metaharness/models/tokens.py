"""Finds a model's context window, and estimates the number of tokens in a prompt."""

import json
import math
import re
from typing import Any, Protocol, runtime_checkable

from metaharness.models import prices
from metaharness.models.base import Provider, Request
from metaharness.models.ledger import Ledger
from metaharness.storage import digest

BYTES_PER_TOKEN = 4  # For the bill of a call whose usage the provider does not report.
_DEFAULT_WINDOW = 32_768
_TEMPLATE_TOKENS = 4  # What a chat template adds around each message.
_IMAGE_TOKENS = 1600
_MOST_IMAGE_TOKENS = 5000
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


@runtime_checkable
class KnowsTokens(Protocol):
    """A provider that can ask its tokenizer or its server, once it is open."""

    served_window: int | None

    async def count_tokens(self, request: Request) -> int | None:
        """Return the number of tokens in the request's prompt, at no cost, or None if the server cannot say."""


def window_of(provider: Provider, ledger: Ledger) -> int:
    """Return the most tokens of prompt and reply together that the model takes.

    A run keeps the window that its server first reported, so that harnesses build the same prompts in a rerun.
    """
    if provider.settings.window:
        return provider.settings.window
    key = digest("window", provider.identity)
    if isinstance(provider, KnowsTokens) and provider.served_window:
        ledger.add_count(key, provider.served_window)
    return ledger.find_count(key) or prices.listed_window(provider) or _DEFAULT_WINDOW


def rough_count(text: str) -> int:
    """Estimate a text's tokens without a tokenizer. The estimate errs on the high side, most of all outside English."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)  # Two for a Chinese character.
    return len(_ASCII_TOKEN.findall(text)) + math.ceil(0.75 * extra_bytes)


def most_prompt_tokens(request: Request) -> int:
    """Return a number of tokens that the messages and tools cannot exceed, since no token is shorter than a byte."""
    images = sum(part["type"] != "text" for part in _parts_of(request))
    constraint = request.response_format or request.choices  # A provider may show it to the model.
    constraint_bytes = len(json.dumps(constraint)) if constraint else 0
    return request.prompt_bytes() + constraint_bytes + images * _MOST_IMAGE_TOKENS


def least_prompt_count(request: Request) -> int:
    """Return a number of tokens that the messages are almost sure to exceed, with any tokenizer."""
    text = " ".join(part.get("text") or "" for part in _parts_of(request))
    extra_bytes = len(text.encode(errors="replace")) - len(text)  # Chinese, for one, has no spaces between words.
    return max(len(text.split()) * 9 // 10, extra_bytes // 8, len(text) // 64)


def _parts_of(request: Request) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for message in request.messages:
        content = message.get("content") or ""
        parts += content if isinstance(content, list) else [{"type": "text", "text": content}]
    return parts


def rough_prompt_count(request: Request) -> int:
    """Estimate the tokens of a request's messages and tools without a tokenizer."""
    total = rough_count(json.dumps(request.tools)) if request.tools else 0
    for message in request.messages:
        total += _TEMPLATE_TOKENS + rough_count(str(message.get("tool_calls") or ""))
    for part in _parts_of(request):
        total += rough_count(part.get("text") or "") if part["type"] == "text" else _IMAGE_TOKENS
    return total
