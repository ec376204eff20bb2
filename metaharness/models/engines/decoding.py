"""Batched decoding on transformers. It computes a shared prefix once, and lets each row have its own settings."""

import copy
import os
import threading
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer

from metaharness.models.engines.base import GREEDY_BELOW, Output, Prompt, before_stop
from metaharness.models.engines.schemas import barring_other_tokens

# These bound the memory that a batch takes for keys and values.
_MAX_CPU_BATCH_TOKENS = 12_000
_MAX_GPU_BATCH_TOKENS = 65_536
_MAX_CPU_PADDING_TOKENS = 768  # In one batch. On a CPU, a token of padding costs as much as a real one.
_MAX_FORWARD_TOKENS = 1024  # Longer prompts are read in several forward passes.


class Generation:
    """One row of a batch: a prompt, and the reply that has been generated for it so far."""

    def __init__(self, prompt: Prompt, tokenizer: Any, schema_matcher: Any = None) -> None:
        self.prompt = prompt
        self.tokens: list[int] = []
        self.text = ""
        self.finish_reason: str | None = None  # None until the reply is complete.
        self._logprobs: list[dict[str, Any]] = []
        self._schema_matcher = schema_matcher
        self._tokenizer = tokenizer
        self._random = torch.Generator().manual_seed(prompt.seed)
        # The choices that the reply can still become, each with its tokens and an end token.
        self._possible_choices = {
            choice: [*tokenizer.encode(choice, add_special_tokens=False), min(prompt.end_tokens)]
            for choice in prompt.choices
        }

    def advance(self, logits: Any) -> None:
        """Pick the next token from the model's logits, and set `finish_reason` if that completes the reply."""
        if self._possible_choices:
            self._advance_within_choices(logits)
        else:
            self._advance_freely(logits)

    def output(self) -> Output:
        return Output(self.text, len(self.tokens), str(self.finish_reason), self._logprobs)

    def _advance_within_choices(self, logits: Any) -> None:
        position = len(self.tokens)
        allowed = sorted({tokens[position] for tokens in self._possible_choices.values()})
        token = allowed[self._pick(logits[allowed])]
        if self.prompt.logprobs is not None:
            among_allowed = torch.full_like(logits, -torch.inf)
            among_allowed[allowed] = logits[allowed]
            self._note_logprobs(token, among_allowed)
        self.tokens.append(token)
        self._possible_choices = {
            choice: tokens for choice, tokens in self._possible_choices.items() if tokens[position] == token
        }
        if len(self._possible_choices) == 1 or token in self.prompt.end_tokens:  # The rest is decided.
            self.text, self.tokens = next(iter(self._possible_choices.items()))
            self.finish_reason = "stop"

    def _advance_freely(self, logits: Any) -> None:
        if self._schema_matcher:
            logits = barring_other_tokens(logits, self._schema_matcher)
        token = self._pick(logits)
        if self._schema_matcher:
            self._schema_matcher.consume_token(token)
        if self.prompt.logprobs is not None:
            self._note_logprobs(token, logits)
        self.tokens.append(token)
        self.text = self._tokenizer.decode(self.tokens, skip_special_tokens=True)
        text_before_stop = before_stop(self.text, self.prompt.stop)
        if text_before_stop is not None:
            self.text = text_before_stop
            self.finish_reason = "stop"
        elif token in self.prompt.end_tokens:
            self.finish_reason = "stop"
        elif len(self.tokens) >= self.prompt.max_tokens:
            self.finish_reason = "length"

    def _note_logprobs(self, token: int, logits: Any) -> None:
        if token in self.prompt.end_tokens:
            return
        logprobs = logits.log_softmax(-1)

        def entry(token: int) -> dict[str, Any]:
            return {"token": self._tokenizer.decode([token]), "logprob": float(logprobs[token])}

        likeliest = logprobs.topk(self.prompt.logprobs).indices.tolist()
        alternatives = [entry(other) for other in likeliest if logprobs[other].isfinite()]
        self._logprobs.append(entry(token) | {"top_logprobs": alternatives})

    def _pick(self, logits: Any) -> int:
        """Return the index of the highest logit, or one that is sampled at the prompt's temperature."""
        if self.prompt.temperature < GREEDY_BELOW:
            return int(logits.argmax())
        probabilities = (logits / self.prompt.temperature).softmax(-1)
        return int(torch.multinomial(probabilities, 1, generator=self._random))


class Decoder:
    """Runs batches of generations on a model. It stops early once `closing` is set."""

    def __init__(self, model: Any, closing: threading.Event) -> None:
        self._model = model
        self._device = model.device
        self._closing = closing
        self._last_prefix: list[int] = []
        self._last_prefix_cache = self._empty_cache()
        # Sliding windows and recurrent state cannot be cut back, nor padded in the middle.
        self._can_share_prefixes = all(type(layer) is DynamicLayer for layer in self._last_prefix_cache.layers)

    def choose_batch(self, waiting: list[Generation]) -> list[Generation]:
        """Return the first waiting generation, and as many of those nearest to it in length as can run with it."""
        first, *others = waiting
        others.sort(key=lambda row: abs(len(row.prompt.tokens) - len(first.prompt.tokens)))
        rows = [first]
        for row in others:
            if not self._can_run_together([*rows, row]):
                break
            rows.append(row)
        return rows

    def run(self, rows: list[Generation]) -> None:
        """Advance every row until its reply is complete. A row that has finished leaves the batch."""
        with torch.inference_mode():
            prompts = [row.prompt.tokens for row in rows]
            prefix: list[int] = []
            if self._can_share_prefixes:
                # Each row keeps at least its last token, whose logits start its reply.
                prefix = _common_prefix([prompt[:-1] for prompt in prompts])
            cache = self._cache_of(prefix)
            cache.batch_repeat_interleave(len(rows))
            tokens, mask = _pad_after_prefix(prompts, len(prefix))

            while rows and not self._closing.is_set():
                for row, logits in zip(rows, self._forward(tokens, mask, cache), strict=True):
                    row.advance(logits)
                unfinished = [index for index, row in enumerate(rows) if not row.finish_reason]
                if 0 < len(unfinished) < len(rows):
                    cache.reorder_cache(torch.tensor(unfinished))
                rows = [rows[index] for index in unfinished]
                mask = torch.nn.functional.pad(mask[unfinished], (0, 1), value=1)
                tokens = [row.tokens[-1:] for row in rows]

    def _can_run_together(self, rows: list[Generation]) -> bool:
        """Return whether a batch keeps within the limits on memory and, on a CPU, on padding."""
        batch_tokens = len(rows) * max(len(row.prompt.tokens) + row.prompt.max_tokens for row in rows)
        if self._device.type != "cpu":
            return batch_tokens <= _MAX_GPU_BATCH_TOKENS
        prompt_lengths = [len(row.prompt.tokens) for row in rows]
        padding = len(rows) * max(prompt_lengths) - sum(prompt_lengths)
        return batch_tokens <= _MAX_CPU_BATCH_TOKENS and padding <= _MAX_CPU_PADDING_TOKENS

    def _empty_cache(self) -> Any:
        return DynamicCache(config=self._model.config)

    def _cache_of(self, prefix: list[int]) -> Any:
        """Return the keys and values for `prefix`, computing only what the last batch's prefix lacks."""
        reusable = len(_common_prefix([self._last_prefix, prefix]))
        if reusable == 0:
            self._last_prefix_cache = self._empty_cache()
        elif reusable < len(self._last_prefix):
            surplus = len(self._last_prefix) - reusable
            self._last_prefix_cache.crop(-surplus)
        if reusable < len(prefix):
            mask = torch.ones(1, len(prefix), dtype=torch.long)
            self._forward([prefix[reusable:]], mask, self._last_prefix_cache)
        self._last_prefix = prefix
        return copy.deepcopy(self._last_prefix_cache)

    def _forward(self, tokens: list[list[int]], mask: Any, cache: Any) -> Any:
        """Add `tokens` to the cache, and return each row's logits after them. `mask` covers cached and new tokens."""
        input_ids = torch.tensor(tokens, device=self._device)
        mask = mask.to(self._device)
        positions = (mask.cumsum(-1) - 1).clamp(min=0)
        new_length = input_ids.shape[1]
        cached_length = mask.shape[1] - new_length
        chunk_length = max(1, _MAX_FORWARD_TOKENS // len(tokens))
        for start in range(0, new_length, chunk_length):
            if self._closing.is_set():
                raise InterruptedError
            end = start + chunk_length
            output = self._model(
                input_ids=input_ids[:, start:end],
                attention_mask=mask[:, : cached_length + end],
                position_ids=positions[:, cached_length + start : cached_length + end],
                cache=cache,
                logits_to_keep=1,
            )
        return output.logits[:, -1].float().cpu()


def _common_prefix(sequences: list[list[int]]) -> list[int]:
    return list(os.path.commonprefix(sequences))


def _pad_after_prefix(prompts: list[list[int]], prefix_length: int) -> tuple[list[list[int]], Any]:
    """Make the prompts equally long, by padding between their shared prefix and the rest.

    Return each row's tokens after the prefix, and the attention mask of the whole rows.
    """
    width = max(len(prompt) for prompt in prompts)
    tokens = []
    mask = []
    for prompt in prompts:
        padding = [0] * (width - len(prompt))
        rest = prompt[prefix_length:]
        tokens.append(padding + rest)
        mask.append([1] * prefix_length + padding + [1] * len(rest))
    return tokens, torch.tensor(mask)
