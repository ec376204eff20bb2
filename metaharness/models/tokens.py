"""Finds a model's context window, and estimates the number of tokens in a prompt."""

import json
from typing import Protocol, runtime_checkable

from metaharness.models import prices, rough_tokens
from metaharness.models.base import Provider, Request
from metaharness.models.ledger import Ledger
from metaharness.storage import digest

BYTES_PER_TOKEN = 4  # For the bill of a call whose usage the provider does not report.
_DEFAULT_WINDOW = 32_768
_MOST_IMAGE_TOKENS = 5000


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


def most_prompt_tokens(request: Request) -> int:
    """Return a number of tokens that the messages and tools cannot exceed, since no token is shorter than a byte."""
    images = sum(part["type"] != "text" for part in rough_tokens.parts_of(request.messages))
    constraint = request.response_format or request.choices  # A provider may show it to the model.
    constraint_bytes = len(json.dumps(constraint)) if constraint else 0
    return request.prompt_bytes() + constraint_bytes + images * _MOST_IMAGE_TOKENS


def least_prompt_count(request: Request) -> int:
    """Return a number of tokens that the messages are almost sure to exceed, with any tokenizer."""
    text = " ".join(part.get("text") or "" for part in rough_tokens.parts_of(request.messages))
    extra_bytes = len(text.encode(errors="replace")) - len(text)  # Chinese, for one, has no spaces between words.
    return max(len(text.split()) * 9 // 10, extra_bytes // 8, len(text) // 64)


def rough_prompt_count(request: Request) -> int:
    """Estimate the tokens of a request's messages and tools without a tokenizer."""
    return rough_tokens.of_prompt(request.messages, request.tools)
