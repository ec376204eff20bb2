"""The host's side of `ctx.corpus`, through which a harness searches the corpus."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from itertools import count
from typing import Annotated, Any, Literal

import pydantic

from metaharness.errors import NotReady
from metaharness.models.base import Sendable, Strict, checked
from metaharness.models.embeddings import Embeddings
from metaharness.retrieval.corpus import Corpus, Filter
from metaharness.retrieval.store import Field
from metaharness.storage import seed_from

HitCount = Annotated[int, pydantic.Field(ge=0, le=200)]


class _Search(Strict):
    """The arguments of `ctx.corpus.search`."""

    query: Sendable
    k: HitCount
    method: Literal["bm25", "dense"]
    field: Field
    filters: Filter


class _Sample(Strict):
    """The arguments of `ctx.corpus.sample`."""

    k: HitCount
    seed: int | None
    filters: Filter


class CorpusCalls:
    """Answers the corpus calls of one attempt at an example on `thread`, and adds each to the trace with `record`.

    If `wait` is false, a dense search raises `NotReady` instead of waiting for the corpus to be embedded.
    """

    def __init__(
        self,
        corpus: Corpus,
        embeddings: Embeddings,
        thread: Executor,
        seed: int,
        record: Callable[..., None],
        *,
        wait: bool = True,
    ) -> None:
        self._corpus = corpus
        self._embeddings = embeddings
        self._thread = thread
        self._seed = seed
        self._record = record
        self._wait = wait
        self._sample_numbers = count()
        self._traced_ids: set[int] = set()

    async def search(self, arguments: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the best hits for a query, by BM25 or by embeddings."""
        request = checked(_Search, arguments)
        if request.method == "bm25":
            find = partial(self._corpus.bm25, request.query)
        else:
            await self._embed_corpus(request.field)
            [query_vector] = await self._embeddings.embed([request.query])
            find = partial(self._corpus.nearest, query_vector)
        return await self._answer(request, lambda: find(k=request.k, field=request.field, filters=request.filters))

    async def sample(self, arguments: dict[str, Any]) -> list[dict[str, Any]]:
        """Return hits at random. Unless the harness gives a seed, each call of an attempt draws other ones."""
        request = checked(_Sample, arguments)
        seed = seed_from(self._seed, next(self._sample_numbers)) if request.seed is None else seed_from(request.seed)
        return await self._answer(request, lambda: self._corpus.sample(request.k, seed, request.filters))

    async def _embed_corpus(self, field: Field) -> None:
        """Get the corpus ready for a dense search, or raise `NotReady` if that is slow and we may not wait."""
        embed = partial(self._corpus.embed, field, self._embeddings)
        if not self._wait and not self._corpus.is_embedded(field, self._embeddings):
            raise NotReady(embed)
        await embed()

    async def _answer(
        self, request: _Search | _Sample, find: Callable[[], list[dict[str, Any]]]
    ) -> list[dict[str, Any]]:
        """Run `find` on the corpus's thread, record the request and its hits in the trace, and return the hits."""
        hits = []
        if request.k > 0:
            hits = await asyncio.get_running_loop().run_in_executor(self._thread, find)
        details = {"method": "sample"} | request.model_dump(exclude_none=True)  # A search has a method of its own.
        self._record("retrieval", **details, hits=[self._for_trace(hit) for hit in hits])
        return hits

    def _for_trace(self, hit: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the whole hit the first time that its entry is traced, and after that only its id and score."""
        if hit["id"] in self._traced_ids:
            return {"id": hit["id"], "score": hit["score"]}
        self._traced_ids.add(hit["id"])
        return hit
