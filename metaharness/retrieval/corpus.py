"""Searches a built corpus. Entries that match a problem under evaluation are masked, not deleted."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from metaharness.models.base import Strict
from metaharness.models.embeddings import Embeddings
from metaharness.reporter import Reporter
from metaharness.retrieval import dense
from metaharness.retrieval.build import read_description
from metaharness.retrieval.lexical import Ids, LexicalIndex, Scores, top_k
from metaharness.retrieval.store import Field, Store

_MIN_JACCARD = 0.8  # An entry whose terms are this similar to a problem's counts as a copy of it.

# Several names. A single string is accepted as one name.
Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class Filter(Strict):
    """Restricts a search to some entries.

    Bounds are inclusive. An entry with no difficulty fails every bound on difficulty.
    """

    source: Names | None = None
    topic: Names | None = None
    min_difficulty: float | None = None
    max_difficulty: float | None = None
    min_solution_length: int | None = None
    max_solution_length: int | None = None


@dataclass(frozen=True)
class Overlap:
    """An entry that is masked because it matches a problem under evaluation."""

    entry: int
    source: str
    problem: str  # The name of the problem that it matches.
    reason: str
    similarity: float | None


class Corpus:
    """A built corpus, opened once for all candidates.

    Its searches return hits: dictionaries with an entry's `id`, its `score` and the fields of `Entry`.
    """

    def __init__(self, folder: Path, reporter: Reporter) -> None:
        self.folder = folder
        self.store = Store(folder)
        self.description = read_description(folder)
        self._reporter = reporter
        self._metadata = np.load(folder / "metadata.npy")
        self._has_entries = len(self._metadata) > 0  # A corpus without any has no indexes.
        self._unmasked = np.ones(len(self._metadata), bool)
        self._index_of = cache(lambda field: LexicalIndex(folder / field))
        self._initial_scores = lru_cache(32)(self._compute_initial_scores)
        self._vectors: dict[Field, Scores] = {}
        self._embedding_lock = asyncio.Lock()

    def __len__(self) -> int:
        """Return the number of entries that are not masked."""
        return int(self._unmasked.sum())

    def count_by(self, column: str) -> Counter[str]:
        """Count the entries that are not masked, by "source" or by "topic". A name that has none is left out."""
        names = self.description[column]
        counts = np.bincount(self._metadata[column][self._unmasked], minlength=len(names)).tolist()
        return Counter({name: count for name, count in zip(names, counts, strict=True) if count > 0})

    def decontaminate(self, problems: Mapping[str, str]) -> list[Overlap]:
        """Mask each entry that matches one of `problems`, and return the first match of each.

        The keys of `problems` are their names in the report.
        """
        if not self._has_entries:
            return []
        overlaps: dict[int, Overlap] = {}
        for name, text in problems.items():
            for overlap in self._overlaps(name, text):
                overlaps.setdefault(overlap.entry, overlap)
        self._unmasked[list(overlaps)] = False
        self._initial_scores.cache_clear()
        return list(overlaps.values())

    def bm25(self, query: str, k: int, field: Field, filters: Filter) -> list[dict[str, Any]]:
        """Return the `k` hits whose `field` has the highest BM25 score for the query."""
        if not self._has_entries:
            return []
        ids, scores = self._index_of(field).search(query, k, self._initial_scores(filters))
        return self._hits(ids, scores)

    def is_embedded(self, field: Field, embeddings: Embeddings) -> bool:
        """Return whether `embed` has nothing left to compute."""
        return not self._has_entries or dense.vectors_path(self.folder, field, embeddings).exists()

    async def embed(self, field: Field, embeddings: Embeddings) -> None:
        """Load the vectors of a field for `nearest`, computing them if the cache lacks them."""
        async with self._embedding_lock:
            if self._has_entries and field not in self._vectors:
                self._vectors[field] = await dense.load_vectors(
                    self.folder, store=self.store, field=field, embeddings=embeddings, reporter=self._reporter
                )

    def nearest(self, query: Scores, k: int, field: Field, filters: Filter) -> list[dict[str, Any]]:
        """Return the `k` hits whose vectors are nearest to the vector `query`. Call `embed` first."""
        if not self._has_entries:
            return []
        scores = self._vectors[field] @ query + self._initial_scores(filters)
        ids = top_k(scores, k)
        return self._hits(ids, scores[ids])

    def sample(self, k: int, seed: int, filters: Filter) -> list[dict[str, Any]]:
        """Return `k` hits at random, each with a score of 0."""
        allowed = np.flatnonzero(self._initial_scores(filters) == 0)
        ids = np.random.RandomState(seed).permutation(allowed)[:k]  # RandomState draws alike in every numpy version.
        return self._hits(ids, np.zeros(len(ids), np.float32))

    def close(self) -> None:
        self.store.close()

    def _overlaps(self, name: str, text: str) -> Iterator[Overlap]:
        """Yield the entries that begin as the problem `text` does, and then those with nearly the same terms."""
        for entry_id in self.store.sharing_prefix(text):
            source = self.store[entry_id].source
            yield Overlap(entry=entry_id, source=source, problem=name, reason="same prefix", similarity=None)
        for entry_id, similarity in self._index_of("problem").similar_entries(text, _MIN_JACCARD).items():
            yield Overlap(
                entry=entry_id,
                source=self.store[entry_id].source,
                problem=name,
                reason=f"Jaccard {_MIN_JACCARD}",
                similarity=round(similarity, 3),
            )

    def _compute_initial_scores(self, filters: Filter) -> Scores:
        """Return 0 for each entry that passes the filters and is not masked, and minus infinity for the rest."""
        allowed = self._unmasked.copy()
        if filters.source is not None:
            allowed &= self._has_any_name("source", filters.source)
        if filters.topic is not None:
            allowed &= self._has_any_name("topic", filters.topic)
        if filters.min_difficulty is not None:
            allowed &= self._metadata["difficulty"] >= filters.min_difficulty
        if filters.max_difficulty is not None:
            allowed &= self._metadata["difficulty"] <= filters.max_difficulty
        if filters.min_solution_length is not None:
            allowed &= self._metadata["length"] >= filters.min_solution_length
        if filters.max_solution_length is not None:
            allowed &= self._metadata["length"] <= filters.max_solution_length
        return np.where(allowed, np.float32(0), np.float32(-np.inf))

    def _has_any_name(self, column: str, names: tuple[str, ...]) -> NDArray[np.bool_]:
        """Return, for each entry, whether its source or topic is one of `names`. Case does not matter."""
        wanted = {name.casefold() for name in names}
        is_wanted = np.array([name.casefold() in wanted for name in self.description[column]], bool)
        name_numbers: Ids = self._metadata[column]
        return is_wanted[name_numbers]

    def _hits(self, ids: Ids, scores: Scores) -> list[dict[str, Any]]:
        return [
            {"id": entry_id, "score": round(score, 5), **vars(self.store[entry_id])}
            for entry_id, score in zip(ids.tolist(), scores.tolist(), strict=True)
        ]
