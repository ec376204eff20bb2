"""Runs any chat model that transformers loads, on any device, in this process."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from metaharness.errors import Outage
from metaharness.models.engines.base import Output, Prompt
from metaharness.models.engines.decoding import Decoder, Generation
from metaharness.models.engines.schemas import SchemaMatchers

_QUIET_SECONDS = 0.03  # A batch starts once no call has arrived for this long.
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class TransformersEngine:
    """Gathers the calls that arrive together, and runs them as one batch on a thread."""

    def __init__(self, name: str, device: str, precision: str, tokenizer: Any) -> None:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=_DTYPES[precision]).to(device)
        self._closing = threading.Event()
        self._decoder = Decoder(model, self._closing)
        self._tokenizer = tokenizer
        self._schema_matchers = SchemaMatchers(
            tokenizer, max(len(tokenizer), model.config.get_text_config().vocab_size)
        )
        self._waiting: dict[Generation, asyncio.Future[Output]] = {}
        self._batcher: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1)

    async def generate(self, prompt: Prompt) -> Output:
        result: asyncio.Future[Output] = asyncio.Future()
        matcher = self._schema_matchers.start(prompt.schema, prompt.end_tokens) if prompt.schema else None
        self._waiting[Generation(prompt, self._tokenizer, matcher)] = result
        if self._batcher is None or self._batcher.done():
            self._batcher = asyncio.create_task(self._run_batches())
        return await result

    async def close(self) -> None:
        self._closing.set()
        if self._batcher:
            self._batcher.cancel()
        self._thread.shutdown()

    async def _wait_until_calls_stop_arriving(self) -> None:
        calls_seen = 0
        while calls_seen < len(self._waiting):
            calls_seen = len(self._waiting)
            await asyncio.sleep(_QUIET_SECONDS)

    async def _run_batches(self) -> None:
        """Run one batch after another, and hand each caller its result, until no call is waiting."""
        while self._waiting:
            await self._wait_until_calls_stop_arriving()
            batch = self._decoder.choose_batch(list(self._waiting))
            results = [self._waiting.pop(generation) for generation in batch]
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._decoder.run, batch)
                fault = None
            except Exception as error:
                fault = Outage(f"The local model failed ({error!r}). If memory ran out, lower model.concurrency.")
            for generation, result in zip(batch, results, strict=True):
                if result.cancelled():
                    continue
                if fault:
                    result.set_exception(fault)
                else:
                    result.set_result(generation.output())
