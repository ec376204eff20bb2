"""Text search for harnesses.

It is plain Python, because a forked worker that calls scikit-learn costs ten times as much as one that does not.
"""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

from metaharness.harness.values import as_text

CJK = "\u3040-\u30ff\u3400-\u9fff"  # The ranges of Japanese and Chinese characters, for use in a character class.

# A chemical formula, such as a SMILES string.
_FORMULA = re.compile(
    r"""
    (?=.*[A-Za-z])                          # It holds a letter,
    (?=.* [\w)\]] [(\[=#)\]\d] [\w(\[=])    # and a bracket, a bond or a digit between other symbols.
    [!-~]{6,}                               # It is six or more printable ASCII characters.
    """,
    re.VERBOSE,
)

_BM25_K1 = 1.5  # How slowly the repeats of a term stop adding to its weight.
_BM25_B = 0.75  # How much a text is marked down for its length.


@lru_cache(maxsize=4096)
def _terms(text: str) -> Counter[str]:
    """Count a text's words, its pairs of Chinese or Japanese characters, and the triples of characters in formulas."""
    terms = Counter(re.findall(rf"[{CJK}]|[^\W{CJK}]+", text.casefold()))
    for characters in re.findall(rf"[{CJK}]+", text):
        terms.update(first + second for first, second in pairwise(characters))
    for word in text.split():
        if _FORMULA.fullmatch(word):
            terms.update(word[start : start + 3] for start in range(len(word) - 2))
    return terms


class TextIndex:
    """Finds the texts most like a query, by the cosine of TF-IDF vectors or by BM25. Any input counts as text."""

    def __init__(self, texts: Iterable[Any], method: Literal["tfidf", "bm25"] = "tfidf") -> None:
        if method not in ("tfidf", "bm25"):
            raise ValueError(f"method is 'tfidf' or 'bm25', not {method!r}")
        documents = [_terms(as_text(text)) for text in texts]
        self._method = method
        self._size = len(documents)
        self._mean_length = sum(document.total() for document in documents) / max(self._size, 1)

        document_frequency: Counter[str] = Counter()
        for document in documents:
            document_frequency.update(document.keys())
        self._idf = {term: math.log((self._size + 1) / (count + 0.5)) for term, count in document_frequency.items()}

        # For each term, the position of each text that holds it, and the term's weight there.
        self._postings: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for position, document in enumerate(documents):
            weights = self._tfidf_weights(document) if method == "tfidf" else self._bm25_weights(document)
            for term, weight in weights.items():
                self._postings[term].append((position, weight))

    def scores(self, query: Any) -> list[float]:
        """Return the query's similarity to each text."""
        terms = _terms(as_text(query))
        query_weights = self._tfidf_weights(terms) if self._method == "tfidf" else terms
        scores = [0.0] * self._size
        for term, query_weight in query_weights.items():
            for position, weight in self._postings.get(term, ()):
                scores[position] += query_weight * weight
        return scores

    def search(self, query: Any, k: int) -> list[int]:
        """Return the positions of the `k` nearest texts, nearest first."""
        scores = self.scores(query)
        return heapq.nlargest(k, range(self._size), key=lambda position: scores[position])

    def _tfidf_weights(self, terms: Counter[str]) -> dict[str, float]:
        """Return the TF-IDF vector of the terms that the index knows, scaled to length 1."""
        vector = {term: (1 + math.log(count)) * self._idf[term] for term, count in terms.items() if term in self._idf}
        length = math.hypot(*vector.values())
        return {term: weight / length for term, weight in vector.items()}

    def _bm25_weights(self, terms: Counter[str]) -> dict[str, float]:
        damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * terms.total() / (self._mean_length or 1))
        return {term: self._idf[term] * count / (count + damping) for term, count in terms.items()}
