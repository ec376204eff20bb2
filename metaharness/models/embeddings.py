"""Caches the calls to an embedder, and meters those that can cost money under the run's budget."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import numpy as np

from metaharness.errors import Outage, Rejected
from metaharness.models import prices
from metaharness.models.base import TransientError, Usage
from metaharness.models.database import Database
from metaharness.models.embedders import Embedder, SentenceTransformer, Vectors
from metaharness.models.ledger import Cost
from metaharness.models.meter import Meter
from metaharness.models.retry import Retrier
from metaharness.reporter import Reporter, SilentReporter
from metaharness.storage import digest

_TEXTS_PER_CALL = 128


class Embeddings:
    """Makes every call to one embedder, as a `Gateway` does for a chat model. `cache` is an SQLite file."""

    def __init__(self, embedder: Embedder, meter: Meter, cache: Path, reporter: Reporter | None = None) -> None:
        self.name = embedder.settings.name
        self.identity = embedder.identity
        self.installed = embedder.installed
        self.corpus_in_8_bits = isinstance(embedder, SentenceTransformer) and embedder.corpus_in_8_bits
        self._embedder = embedder
        self._meter = meter
        self._tariff = prices.tariff(embedder)
        self._retrier = Retrier(embedder.settings.patience, reporter or SilentReporter())
        self._slots = asyncio.Semaphore(embedder.settings.concurrency)
        self._db = Database(cache, "CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a vector of length 1 for each text.

        A text always gets the vector that was first computed for it, so a rerun ranks alike and costs nothing.
        """
        keys = {text: digest(self.identity, text) for text in texts}
        new_texts = [text for text, key in keys.items() if self._find(key) is None]
        if new_texts:
            vectors = await _embed_in_batches(new_texts, self._embed_batch)
            rows = [(keys[text], vector.tobytes()) for text, vector in zip(new_texts, vectors, strict=True)]
            self._db.insert_all("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.array([self._find(keys[text]) for text in texts], np.float32)

    async def of_corpus(self, texts: Sequence[str]) -> Vectors:
        """Return a vector of length 1 for each text without using the cache, for a caller that stores them itself."""
        if isinstance(self._embedder, SentenceTransformer) and self.corpus_in_8_bits:
            return await _embed_in_batches(texts, self._embedder.embed_in_8_bits)
        return await _embed_in_batches(texts, self._embed_batch)

    def close(self) -> None:
        self._db.close()

    async def _embed_batch(self, texts: Sequence[str]) -> Vectors:
        """Make one call to the embedder. Unless the embedder is local, the call is metered and retried."""
        if self._embedder.vendor == "":
            vectors, _ = await self._embedder.embed(texts)
            return vectors
        # No token is shorter than a byte, and a model may add a special token at each end of a text.
        worst_case = self._cost(sum(len(text.encode()) + 2 for text in texts))

        async def send_once() -> Vectors:
            async with self._meter.admit(worst_case):
                try:
                    vectors, tokens = await self._embedder.embed(texts)
                except TransientError as failure:
                    if failure.billed:
                        self._meter.record("embedder", worst_case)
                    raise
                self._meter.record("embedder", self._cost(tokens))
                return vectors

        if self._tariff is None:
            self._meter.priced = False
        try:
            async with self._slots:
                return await self._retrier.run(send_once)
        except Rejected as error:
            raise Outage(
                f"The embedder refused a call ({error}). Check embedder.name and embedder.max_tokens."
            ) from error

    def _cost(self, tokens: int) -> Cost:
        usd = self._tariff(Usage(prompt_tokens=tokens)) if self._tariff else 0.0
        return Cost(calls=1, tokens=tokens, usd=usd)

    def _find(self, key: str) -> Vectors | None:
        row = self._db.first_row("SELECT vector FROM vectors WHERE key = ?", key)
        return np.frombuffer(row[0], np.float32) if row else None


async def _embed_in_batches(texts: Sequence[str], embed: Callable[[Sequence[str]], Awaitable[Vectors]]) -> Vectors:
    """Call `embed` on batches of the texts concurrently. Return vectors of length 1, in the order of the texts."""
    # A batch is padded to its longest text, so texts of like length go together.
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    sorted_texts = [texts[index] for index in order]
    batches = [sorted_texts[start : start + _TEXTS_PER_CALL] for start in range(0, len(texts), _TEXTS_PER_CALL)]
    results = await asyncio.gather(*(embed(batch) for batch in batches), return_exceptions=True)

    batch_vectors = []
    for result in results:
        if isinstance(result, BaseException):
            raise result
        batch_vectors.append(result)
    vectors = np.concatenate(batch_vectors)[np.argsort(order)]
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
