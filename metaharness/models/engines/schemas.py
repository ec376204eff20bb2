"""Holds the tokens that transformers generates to a JSON schema, with the llguidance package."""

from typing import Any

import torch

from metaharness.errors import Rejected, require_extra


class SchemaMatchers:
    """Makes a matcher for each reply. A matcher says which tokens may come next."""

    def __init__(self, tokenizer: Any, vocabulary_size: int) -> None:
        self._tokenizer = tokenizer
        self._vocabulary_size = vocabulary_size
        self._vocabulary: Any = None  # It takes a second to build, so that waits for the first schema.

    def start(self, schema: dict[str, Any], end_tokens: list[int]) -> Any:
        """Return a matcher at the start of a reply, or raise `Rejected` if the schema cannot be enforced."""
        require_extra("local", "llguidance")
        import llguidance.hf

        if self._vocabulary is None:
            self._vocabulary = llguidance.hf.from_tokenizer(self._tokenizer, self._vocabulary_size, end_tokens)
        layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, defaults=layout)
        matcher = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise Rejected(f"response_format cannot be enforced: {matcher.get_error()}")
        return matcher


def barring_other_tokens(logits: Any, matcher: Any) -> Any:
    """Return the logits with those of the tokens that the schema does not allow next at minus infinity."""
    allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
    return logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
