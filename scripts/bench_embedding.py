"""Times the embedding of a sample of the open corpus's problems, by metaharness and by plain sentence-transformers.

python scripts/bench_embedding.py
"""

import asyncio
import random
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

from metaharness.config.loading import new_config
from metaharness.config.objects import build_embedder
from metaharness.config.overrides import Overrides
from metaharness.models.embedders import Embedder
from metaharness.models.embeddings import Embeddings
from metaharness.models.ledger import Ledger
from metaharness.models.meter import Meter
from metaharness.tasks.math.published import FILES

SOURCES = ("gsm8k_train", "math_test", "omni_math")
SAMPLE_SIZE = 1024
BATCH_SIZE = 512  # The same as when a corpus is embedded.


@dataclass(frozen=True)
class TimedVectors:
    vectors: Sequence[np.ndarray]  # Each has length 1.
    seconds: float


async def embed_with_metaharness(texts: Sequence[str], embedder: Embedder, scratch: Path) -> TimedVectors:
    meter = Meter(Ledger(scratch / "calls.sqlite"), "bench", max_usd=None, max_tokens=None)
    with closing(Embeddings(embedder, meter, scratch / "vectors.sqlite")) as embeddings:
        await embeddings.of_corpus(texts[:2])  # This loads and converts the model, which must not be timed.
        start = time.perf_counter()
        vectors: list[np.ndarray] = []
        for offset in range(0, len(texts), BATCH_SIZE):
            vectors.extend(await embeddings.of_corpus(texts[offset : offset + BATCH_SIZE]))
        return TimedVectors(vectors, time.perf_counter() - start)


def embed_with_sentence_transformers(texts: Sequence[str], model_name: str) -> TimedVectors:
    model = SentenceTransformer(model_name)
    start = time.perf_counter()
    vectors = model.encode(texts, normalize_embeddings=True)
    return TimedVectors(vectors, time.perf_counter() - start)


async def compare(scratch: Path) -> None:
    """Embed the sample in both ways, and print how the times and the vectors differ."""
    problems = [entry.problem for name in SOURCES for entry in FILES[name].entries()]
    texts = random.Random(0).sample(problems, SAMPLE_SIZE)
    embedder = build_embedder(new_config(Overrides()).settings)
    own = await embed_with_metaharness(texts, embedder, scratch)
    peer = embed_with_sentence_transformers(texts, embedder.settings.name)

    speedup = peer.seconds / own.seconds
    cosines = [float(vector @ peer_vector) for vector, peer_vector in zip(own.vectors, peer.vectors, strict=True)]
    print(f"{SAMPLE_SIZE} problems: {own.seconds:.1f} s against {peer.seconds:.1f} s, {speedup:.2f} times")
    print(f"The least cosine between the two vectors of a problem is {min(cosines):.4f}.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(compare(Path(scratch)))


if __name__ == "__main__":
    main()
