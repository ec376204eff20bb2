"""The process in which OpenVINO GenAI generates, with continuous batching and a cache of prefixes.

    python -m metaharness.models.engines.openvino_process FOLDER

It prints `ready` once the model is loaded. Then it reads lines of JSON with the keys `id` and `prompt`, and answers
each with a line that has `id` and either `output` or `refused`. It ends when its input does. It cannot be a thread of
the host: OpenVINO holds Python's global lock for each step, which can take seconds.
"""

import json
import os
import select
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai
import tokenizers

from metaharness.models.engines.base import GREEDY_BELOW, OPENVINO_PROPERTIES, Output, Prompt, before_stop

_BLOCK_TOKENS = 32  # On a CPU, OpenVINO caches prefixes in blocks of this size.
_MAX_REMEMBERED_PREFIXES = 100_000
_STDIN = 0
_STDOUT = 1
_STDERR = 2


@dataclass
class Generation:
    """One request, and the tokens that have been generated for it so far."""

    id: int
    prompt: Prompt
    prefixes: list[int]  # A hash of the prompt up to the end of each whole block.
    handle: Any = None  # OpenVINO's handle on the request, once it has started.
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # Of each of those tokens.


class Batcher:
    """Feeds requests to OpenVINO's pipeline, so that a prefix that they share is computed only once."""

    def __init__(self, folder: Path) -> None:
        scheduling = genai.SchedulerConfig()
        scheduling.max_num_batched_tokens = 512
        scheduling.enable_prefix_caching = True
        self._pipeline = genai.ContinuousBatchingPipeline(folder, scheduling, "CPU", OPENVINO_PROPERTIES)
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._waiting: list[Generation] = []
        self._running: list[Generation] = []
        self._cached_prefixes: set[int] = set()  # The prefixes that the cache holds, unless it has dropped them.

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, request_id: int, prompt: Prompt) -> None:
        """Queue a request. A later `step` starts it."""
        self._waiting.append(Generation(request_id, prompt, _prefix_hashes(prompt.tokens)))

    def step(self) -> Iterator[dict[str, Any]]:
        """Advance every generation, and yield the answers that are complete."""
        yield from self._start_waiting()
        self._pipeline.step()
        for generation in list(self._running):
            was_in_prefill = not generation.tokens
            while generation.handle.can_read():
                for part in generation.handle.read().values():
                    generation.tokens += part.generated_ids
                    generation.logprobs += part.generated_log_probs
            if was_in_prefill and generation.tokens:
                self._cached_prefixes.update(generation.prefixes)
            output = self._finished_output(generation)
            if output:
                generation.handle.stop()
                self._running.remove(generation)
                yield {"id": generation.id, "output": asdict(output)}

    def _start_waiting(self) -> Iterator[dict[str, Any]]:
        """Start the waiting generations, and yield an answer for each that OpenVINO refuses.

        A prompt whose prefix another is computing goes on waiting, and later finds that prefix in the cache.
        """
        if len(self._cached_prefixes) > _MAX_REMEMBERED_PREFIXES:
            self._cached_prefixes.clear()
        being_computed: set[int] = set()
        for generation in self._running:
            if not generation.tokens:
                being_computed.update(generation.prefixes)
        for generation in list(self._waiting):
            uncached = set(generation.prefixes) - self._cached_prefixes
            if uncached & being_computed:
                continue
            self._waiting.remove(generation)
            tokens = openvino.Tensor(np.array([generation.prompt.tokens], np.int64))
            try:
                config = _generation_config(generation.prompt)
                generation.handle = self._pipeline.add_request(generation.id, tokens, config)
            except (RuntimeError, ValueError) as error:
                yield {"id": generation.id, "refused": " ".join(str(error).split())}
            else:
                self._running.append(generation)
                being_computed |= uncached

    def _finished_output(self, generation: Generation) -> Output | None:
        """Return a generation's reply if it is complete, and otherwise None."""
        prompt = generation.prompt
        tokens = generation.tokens
        status = generation.handle.get_status()
        if status == genai.GenerationStatus.IGNORED:
            raise MemoryError("no room is left for a prompt's keys and values")
        ended = status != genai.GenerationStatus.RUNNING
        may_end_early = bool(tokens and (prompt.choices or prompt.stop))
        if not ended and not may_end_early:
            return None
        text = self._tokenizer.decode(tokens)
        if prompt.choices:
            possible_choices = {choice for choice in prompt.choices if choice.startswith(text)}
            final_text = possible_choices.pop() if len(possible_choices) == 1 else None
        else:
            final_text = before_stop(text, prompt.stop)
        if final_text is not None:
            return Output(final_text, len(tokens), "stop", self._logprobs_of(generation))
        if not ended:
            return None
        finish_reason = "stop" if tokens[-1] in prompt.end_tokens else "length"
        return Output(text, len(tokens), finish_reason, self._logprobs_of(generation))

    def _logprobs_of(self, generation: Generation) -> list[dict[str, Any]]:
        """OpenVINO gives those of the chosen tokens, and of no alternatives."""
        if generation.prompt.logprobs is None:
            return []
        return [
            {"token": self._tokenizer.decode([token]), "logprob": logprob, "top_logprobs": []}
            for token, logprob in zip(generation.tokens, generation.logprobs, strict=True)
            if token not in generation.prompt.end_tokens
        ]


def _prefix_hashes(tokens: list[int]) -> list[int]:
    """Return a hash of the tokens up to the end of each whole block. The last token is in no block."""
    hashes = []
    previous = 0
    for end in range(_BLOCK_TOKENS, len(tokens), _BLOCK_TOKENS):
        previous = hash((previous, *tokens[end - _BLOCK_TOKENS : end]))
        hashes.append(previous)
    return hashes


def _generation_config(prompt: Prompt) -> Any:
    """Return OpenVINO's settings for a prompt. Raise `ValueError` if a grammar cannot express its choices."""
    settings = genai.GenerationConfig()
    settings.max_new_tokens = prompt.max_tokens
    settings.stop_token_ids = set(prompt.end_tokens)
    if prompt.temperature >= GREEDY_BELOW:
        settings.do_sample = True
        settings.temperature = prompt.temperature
        settings.rng_seed = prompt.seed
    if prompt.logprobs is not None:
        settings.logprobs = 1
    if prompt.schema:
        settings.structured_output_config = genai.StructuredOutputConfig(json_schema=json.dumps(prompt.schema))
    if any("\0" in choice for choice in prompt.choices):
        raise ValueError("a choice cannot hold a NUL character")  # A grammar's text would end there.
    if prompt.choices:
        settings.max_new_tokens = 1 + max(len(choice.encode()) for choice in prompt.choices)  # A choice is never cut.
        literals = [json.dumps(choice, ensure_ascii=False) for choice in prompt.choices]
        settings.structured_output_config = genai.StructuredOutputConfig(grammar=f"root ::= {' | '.join(literals)}")
    return settings


def _has_input(*, wait: bool) -> bool:
    """Return whether the standard input can be read without blocking. With `wait`, block until it can."""
    timeout = None if wait else 0
    readable, _, _ = select.select([_STDIN], [], [], timeout)
    return bool(readable)


def serve(folder: Path) -> None:
    """Load the converted model in `folder`, and answer requests until the input ends."""
    answers = os.fdopen(os.dup(_STDOUT), "w", buffering=1)
    os.dup2(_STDERR, _STDOUT)  # What the library prints must not get among the answers.
    batcher = Batcher(folder)
    print("ready", file=answers)
    unfinished_line = b""
    while True:
        while _has_input(wait=not batcher.busy):
            received = os.read(_STDIN, 1024 * 1024)
            if not received:
                return
            *lines, unfinished_line = (unfinished_line + received).split(b"\n")
            for line in lines:
                request = json.loads(line)
                batcher.add(request["id"], Prompt(**request["prompt"]))
        for answer in batcher.step():
            print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
