"""Caches the calls to an embedder, and meters those that can cost money under the run's budget."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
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
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB);"
    "CREATE TABLE IF NOT EXISTS costs (key TEXT PRIMARY KEY, seconds REAL, usd REAL)"
)

# Is told the texts of a call that has succeeded, and its seconds and dollars.
OnCall = Callable[[Sequence[str], float, float], None]


class Embeddings:
    """Makes every call to one embedder, as a `Gateway` does for a chat model. `cache` is an SQLite file."""

    def __init__(self, embedder: Embedder, meter: Meter, cache: Path, reporter: Reporter | None = None) -> None:
        self.name = embedder.settings.name
        self.identity = embedder.identity
        self.installed = embedder.installed
        self.corpus_in_8_bits = isinstance(embedder, SentenceTransformer) and embedder.corpus_in_8_bits
        self.other_models: dict[str, Embeddings] = {}  # Those that an application may call too, by name.
        self._embedder = embedder
        self._meter = meter
        self._tariff = prices.tariff(embedder)
        self._retrier = Retrier(embedder.settings.patience, reporter or SilentReporter())
        self._slots = asyncio.Semaphore(embedder.settings.concurrency)
        self._db = Database(cache, _SCHEMA)
        self._local_turn = asyncio.Lock()
        self._is_loaded = False

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a vector of length 1 for each text.

        A text always gets the vector that was first computed for it, so a rerun ranks alike and costs nothing.
        """
        keys = {text: digest(self.identity, text) for text in texts}
        new_texts = [text for text, key in keys.items() if self._find(key) is None]
        if new_texts:
            vectors = await _embed_in_batches(new_texts, partial(self._embed_batch, on_call=self._store_costs))
            rows = [(keys[text], vector.tobytes()) for text, vector in zip(new_texts, vectors, strict=True)]
            self._db.insert_all("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.array([self._find(keys[text]) for text in texts], np.float32)

    def first_cost_of(self, texts: Sequence[str]) -> tuple[float, float]:
        """Return the seconds and the dollars that these texts took when they were first embedded."""
        query = "SELECT seconds, usd FROM costs WHERE key = ?"
        rows = [self._db.first_row(query, digest(self.identity, text)) or (0, 0) for text in set(texts)]
        return sum(seconds for seconds, _ in rows), sum(usd for _, usd in rows)

    async def of_corpus(self, texts: Sequence[str]) -> Vectors:
        """Return a vector of length 1 for each text without using the cache, for a caller that stores them itself."""
        if isinstance(self._embedder, SentenceTransformer) and self.corpus_in_8_bits:
            return await _embed_in_batches(texts, self._embedder.embed_in_8_bits)
        return await _embed_in_batches(texts, self._embed_batch)

    def close(self) -> None:
        self._db.close()

    def _store_costs(self, texts: Sequence[str], seconds: float, usd: float) -> None:
        rows = [(digest(self.identity, text), seconds / len(texts), usd / len(texts)) for text in texts]
        self._db.insert_all("INSERT OR IGNORE INTO costs VALUES (?, ?, ?)", rows)

    async def _embed_locally(self, texts: Sequence[str], on_call: OnCall) -> Vectors:
        """The time leaves out the wait for other calls, and the loading of the model."""
        async with self._local_turn:
            if not self._is_loaded:
                await self._embedder.embed(texts[:1])
                self._is_loaded = True
            began_at = time.monotonic()
            vectors, _ = await self._embedder.embed(texts)
            on_call(texts, time.monotonic() - began_at, 0)
        return vectors

    async def _embed_batch(self, texts: Sequence[str], on_call: OnCall = lambda *_: None) -> Vectors:
        """Make one call to the embedder. Unless the embedder is local, the call is metered and retried."""
        if self._embedder.vendor == "":
            return await self._embed_locally(texts, on_call)
        # No token is shorter than a byte, and a model may add a special token at each end of a text.
        worst_case = self._cost(sum(len(text.encode()) + 2 for text in texts))

        async def send_once() -> Vectors:
            async with self._meter.admit(worst_case):
                began_at = time.monotonic()
                try:
                    vectors, tokens = await self._embedder.embed(texts)
                except TransientError as failure:
                    if failure.billed:
                        self._meter.record("embedder", worst_case)
                    raise
                self._meter.record("embedder", self._cost(tokens))
                on_call(texts, time.monotonic() - began_at, self._cost(tokens).usd)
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
