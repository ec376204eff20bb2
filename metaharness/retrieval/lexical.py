"""Answers exact top-k and similarity queries from a bm25s index that is mapped into memory.

A term's postings are the ids of the entries that hold it, in order, with the term's BM25 weight in each.
"""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metaharness.retrieval.tokens import tokenize

Ids = NDArray[np.integer]
Scores = NDArray[np.float32]

_LOOKUP_COST = 25  # Finding one entry in a term's postings takes about as long as adding this many weights.
_MAX_UNPRUNED_ENTRIES = 1000  # A corpus of up to this size is scored in full.
_ROUNDING_MARGIN = 0.9999  # It lowers the threshold a little, so that rounding never prunes a tie.


def top_k(scores: Scores, k: int, floor: float = -np.inf) -> Ids:
    """Return the positions of the `k` highest scores above `floor`, best first. Ties go to the earlier."""
    stride = max(1, math.isqrt(len(scores) // k) // 2)
    sample = scores[::stride]
    if len(sample) > k:
        # The kth best of a sample rules out most scores, without sorting them.
        kth_best_of_sample = np.partition(sample, -k)[-k]
        just_above_floor = np.nextafter(np.float32(floor), np.inf)
        contenders = np.flatnonzero(scores >= max(kth_best_of_sample, just_above_floor))
    else:
        contenders = np.flatnonzero(scores > floor)
    best_first = np.argsort(-scores[contenders], kind="stable")
    return contenders[best_first[:k]]


@dataclass(frozen=True)
class _QueryTerm:
    """One distinct term of a query."""

    id: int
    count: int  # How often it occurs in the query.
    max_gain: float  # The most that it and the terms after it can add to a score.


class LexicalIndex:
    """The BM25 index of one field of a corpus, as `indexer` wrote it."""

    def __init__(self, folder: Path) -> None:
        import bm25s

        index = bm25s.BM25.load(folder, mmap=True, show_progress=False)
        self._vocab: dict[str, int] = index.vocab_dict
        # The postings of all terms lie end to end in these two arrays.
        self._entry_ids = np.asarray(index.scores["indices"])
        self._weights = np.asarray(index.scores["data"])
        self._postings_starts = np.asarray(index.scores["indptr"])  # By term.
        self._max_weights = np.load(folder / "ceilings.npy")  # By term.
        self._distinct_terms = np.load(folder / "sizes.npy")  # By entry.

    def search(self, query: str, k: int, initial_scores: Scores) -> tuple[Ids, Scores]:
        """Return the ids and scores of the `k` entries that match the query best.

        `initial_scores` is 0 for each entry that may be found, and minus infinity for the rest.

        The algorithm is MaxScore. Rare terms are added up for every entry. Common ones, whose postings are most of
        the work, are looked up only for the entries that they could still lift into the top k.
        """
        terms = self._query_terms(query)
        scores = initial_scores.copy()
        threshold = None
        for position, term in enumerate(terms):
            frequency = self._document_frequency(term.id)
            is_common = frequency * _LOOKUP_COST > len(scores)
            if is_common and len(scores) > _MAX_UNPRUNED_ENTRIES:
                remaining_terms = terms[position:]
                if threshold is None:
                    threshold = self._threshold(scores, remaining_terms, k)
                can_reach_threshold = scores >= np.float32(threshold - term.max_gain)
                if np.count_nonzero(can_reach_threshold) * _LOOKUP_COST < frequency:
                    contenders = np.flatnonzero(can_reach_threshold)
                    ids, final_scores = self._complete_scores(contenders, scores, remaining_terms, threshold)
                    best = top_k(final_scores, k, floor=0)
                    return ids[best], final_scores[best]
            ids, weights = self._postings(term.id)
            if term.count > 1:
                weights = weights * np.float32(term.count)
            np.add.at(scores, ids, weights)
        best = top_k(scores, k, floor=0)
        return best, scores[best]

    def similar_entries(self, text: str, min_similarity: float) -> dict[int, float]:
        """Return the Jaccard similarity of terms, by entry id, of the entries that reach `min_similarity` to `text`."""
        text_terms = set(tokenize(text))
        term_ids = [self._vocab[term] for term in text_terms if term in self._vocab]
        term_ids.sort(key=self._document_frequency)

        # A similar entry lacks few of the text's terms, so it holds at least one of the rarest.
        min_shared = math.ceil(min_similarity * len(text_terms) - 1e-9)
        max_missing = len(term_ids) - min_shared
        if max_missing < 0 or not term_ids:
            return {}
        rare_postings = [self._postings(term_id) for term_id in term_ids[: max_missing + 1]]
        ids = np.unique(np.concatenate([entry_ids for entry_ids, _ in rare_postings]))

        # Count the shared terms one by one, dropping each entry as soon as it cannot be similar enough.
        shared = np.zeros(len(ids), np.int32)
        for position, term_id in enumerate(term_ids):
            terms_left = len(term_ids) - position
            max_shared = np.minimum(shared + terms_left, self._distinct_terms[ids])
            possible = self._jaccard(ids, max_shared, len(text_terms)) >= min_similarity
            ids = ids[possible]
            if len(ids) == 0:
                return {}
            holds_term = self._look_up_weights(term_id, ids) > 0
            shared = shared[possible] + holds_term

        similarity = self._jaccard(ids, shared, len(text_terms))
        similar = similarity >= min_similarity
        return dict(zip(ids[similar].tolist(), similarity[similar].tolist(), strict=True))

    def _query_terms(self, query: str) -> list[_QueryTerm]:
        """Return the query's terms that the index knows. Those that are rare, or that it repeats, come first."""
        counts = Counter(self._vocab[term] for term in tokenize(query) if term in self._vocab)
        term_ids = sorted(counts, key=lambda term_id: (self._document_frequency(term_id) / counts[term_id], term_id))
        own_gains = [counts[term_id] * self._max_weights[term_id] for term_id in term_ids]
        max_gains = np.cumsum(own_gains[::-1])[::-1]
        return [
            _QueryTerm(term_id, counts[term_id], max_gain)
            for term_id, max_gain in zip(term_ids, max_gains, strict=True)
        ]

    def _threshold(self, partial_scores: Scores, remaining_terms: list[_QueryTerm], k: int) -> float:
        """Return a score that the top `k` are sure to reach, found by completing the scores of the present leaders."""
        leaders = np.sort(top_k(partial_scores, 4 * k))
        _, final_scores = self._complete_scores(leaders, partial_scores, remaining_terms, threshold=0)
        if len(final_scores) < k:
            return 0
        kth_best: float = np.sort(final_scores)[-k]
        return _ROUNDING_MARGIN * kth_best

    def _complete_scores(
        self, ids: Ids, partial_scores: Scores, remaining_terms: list[_QueryTerm], threshold: float
    ) -> tuple[Ids, Scores]:
        """Add the remaining terms to the scores of `ids`, dropping the entries that cannot reach `threshold`."""
        scores = partial_scores[ids]
        ids = ids.astype(self._entry_ids.dtype)
        for term in remaining_terms:
            can_reach_threshold = scores >= threshold - term.max_gain
            ids = ids[can_reach_threshold]
            scores = scores[can_reach_threshold] + self._look_up_weights(term.id, ids) * np.float32(term.count)
        return ids, scores

    def _jaccard(self, ids: Ids, shared: NDArray[np.integer], text_terms: int) -> NDArray[np.floating]:
        """Return each entry's similarity to a text of `text_terms` distinct terms, of which it holds `shared`."""
        union = text_terms + self._distinct_terms[ids] - shared
        return np.asarray(shared / union)

    def _document_frequency(self, term_id: int) -> int:
        """Return the number of entries that hold a term."""
        return int(self._postings_starts[term_id + 1] - self._postings_starts[term_id])

    def _postings(self, term_id: int) -> tuple[Ids, Scores]:
        span = slice(self._postings_starts[term_id], self._postings_starts[term_id + 1])
        return self._entry_ids[span], self._weights[span]

    def _look_up_weights(self, term_id: int, ids: Ids) -> Scores:
        """Return a term's weight in each of the entries `ids`, or 0 where the entry lacks it."""
        holders, weights = self._postings(term_id)
        positions = np.minimum(np.searchsorted(holders, ids), len(holders) - 1)
        return np.where(holders[positions] == ids, weights[positions], np.float32(0))
