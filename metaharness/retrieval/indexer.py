"""Builds one field's BM25 index with bm25s, in a process of its own so that the host never holds it.

    python -m metaharness.retrieval.indexer FOLDER FIELD

As it goes, it prints how many steps are done. Each entry takes `PASSES` steps.
"""

import shutil
import sys
import tempfile
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np

from metaharness.retrieval.store import Field, Store
from metaharness.retrieval.tokens import spellings, term

PASSES = 4  # One to tokenise, and three by bm25s.
_STEPS_PER_REPORT = 2000
_NO_TERM = -1  # The id of a spelling that only affects layout.


class _TermIds(dict[str, int]):
    """Maps a spelling to the id of its term. Each spelling is normalised once, not at every occurrence."""

    def __init__(self) -> None:
        self.vocab: dict[str, int] = {}

    def __missing__(self, spelling: str) -> int:
        name = term(spelling)
        term_id = self.vocab.setdefault(name, len(self.vocab)) if name else _NO_TERM
        self[spelling] = term_id
        return term_id


class _Documents:
    """Keeps each text's term ids in a temporary file, which bm25s reads as if it were a list of lists."""

    def __init__(self, texts: Iterator[str], folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - it lasts until the process ends
        self._lengths = array("i")
        self._steps_done = 0
        term_ids = _TermIds()
        for text in texts:
            ids = [term_ids[spelling] for spelling in spellings(text)]
            tokens = array("i", [term_id for term_id in ids if term_id != _NO_TERM])
            tokens.tofile(self._file)
            self._lengths.append(len(tokens))
            self._step()
        self.vocab = term_ids.vocab or {"": 0}

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[list[int]]:
        self._file.seek(0)
        for length in self._lengths:
            tokens = array("i")
            tokens.frombytes(self._file.read(length * tokens.itemsize))
            yield tokens.tolist()
            self._step()

    def _step(self) -> None:
        self._steps_done += 1
        if self._steps_done % _STEPS_PER_REPORT == 0:
            print(self._steps_done, flush=True)  # Printing also ends this process if the host is gone.


def build(folder: Path, field: Field) -> None:
    """Write the index of one field into a subfolder of that name, which appears only when it is complete."""
    import bm25s

    documents = _Documents(Store(folder).texts(field), folder)
    index = bm25s.BM25(csc_backend="scipy")
    index.index(bm25s.tokenization.Tokenized(documents, documents.vocab), create_empty_token=False, show_progress=False)
    draft = folder / f"{field}.part"
    shutil.rmtree(draft, ignore_errors=True)
    index.save(draft, show_progress=False)

    # Queries prune with each term's highest weight, and with each entry's number of distinct terms.
    weights = index.scores["data"]
    term_starts = index.scores["indptr"][:-1]
    max_weights = np.maximum.reduceat(weights, term_starts) if len(weights) else np.zeros(1)
    np.save(draft / "ceilings.npy", max_weights)
    distinct_terms = np.zeros(len(documents), np.int32)
    np.add.at(distinct_terms, index.scores["indices"], np.int32(1))
    np.save(draft / "sizes.npy", distinct_terms)
    draft.rename(folder / field)


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]), cast("Field", sys.argv[2]))
    except OSError as error:
        sys.exit(str(error))
