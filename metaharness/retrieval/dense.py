"""Computes a corpus's embeddings, once for each embedder, and maps their file into memory."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metaharness.models.embeddings import Embeddings
from metaharness.reporter import Reporter
from metaharness.retrieval.lock import building_lock
from metaharness.retrieval.store import Field, Store
from metaharness.storage import digest

_BATCH_SIZE = 512


def vectors_path(folder: Path, field: Field, embeddings: Embeddings) -> Path:
    """Return the file of a field's vectors. Once there are vectors in full precision, they serve every run."""
    full_precision = folder / f"{field}-{digest(embeddings.identity)[:16]}.vectors"
    if embeddings.corpus_in_8_bits and not full_precision.exists():
        return full_precision.with_stem(f"{full_precision.stem}-int8")
    return full_precision


async def load_vectors(
    folder: Path, store: Store, field: Field, embeddings: Embeddings, reporter: Reporter
) -> NDArray[np.float32]:
    """Return a matrix with a vector of length 1 for each entry, computing it first if its file is missing."""
    path = vectors_path(folder, field, embeddings)
    if not path.exists():
        async with building_lock(path.with_suffix(".lock"), reporter):
            if not path.exists():  # Another process may have written it while this one waited.
                draft = path.with_suffix(".part")
                await _write_vectors(draft, store=store, field=field, embeddings=embeddings, reporter=reporter)
                draft.rename(path)
    return np.asarray(np.memmap(path, np.float32, "r")).reshape(len(store), -1)


async def _write_vectors(draft: Path, store: Store, field: Field, embeddings: Embeddings, reporter: Reporter) -> None:
    """Append the entries' vectors to `draft`, going on after the last whole batch that it holds."""
    with draft.open("ab") as file, reporter.step(f"embedding the corpus's {field}s, once", len(store), "") as advance:
        first_vector = await embeddings.embed(list(store.texts(field, start=0, stop=1)))
        row_bytes = first_vector.nbytes
        whole_batches = os.fstat(file.fileno()).st_size // (row_bytes * _BATCH_SIZE)
        rows_done = whole_batches * _BATCH_SIZE
        file.truncate(rows_done * row_bytes)
        for start in range(rows_done, len(store), _BATCH_SIZE):
            advance(start)
            texts = list(store.texts(field, start, start + _BATCH_SIZE))
            vectors = await embeddings.of_corpus(texts)
            file.write(vectors.tobytes())
            file.flush()
