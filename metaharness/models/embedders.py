"""Models that turn texts into vectors: sentence-transformers in this process, or an embeddings endpoint."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from metaharness.errors import UserError, require_extra
from metaharness.models import local
from metaharness.models.base import Model, TransientError
from metaharness.models.openai import OpenAICompatible

Vectors = NDArray[np.float32]


class Embedder(Model, Protocol):
    @property
    def installed(self) -> bool: ...

    async def embed(self, texts: Sequence[str]) -> tuple[Vectors, int]:
        """One attempt: the vectors, and the tokens that were charged."""


class _LocalSettings(local.Settings):
    corpus_precision: Literal["int8", "fp32"] = "fp32"  # A run that names none was made in fp32.


class SentenceTransformer:
    """Loaded at its first use, since most runs have none."""

    vendor = ""

    def __init__(self, **settings: Any) -> None:
        self.settings = _LocalSettings(**settings)
        self.identity = {"provider": "local", "name": self.settings.name}
        self._thread = ThreadPoolExecutor(1)
        self._model: Any = None
        self._encoder: Any = None

    @property
    def installed(self) -> bool:
        return find_spec("sentence_transformers") is not None

    async def open(self) -> None:
        pass

    async def embed(self, texts: Sequence[str]) -> tuple[Vectors, int]:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._encode, texts), 0

    @property
    def corpus_in_8_bits(self) -> bool:
        return self.settings.corpus_precision == "int8" and find_spec("openvino") is not None

    async def embed_in_8_bits(self, texts: Sequence[str]) -> Vectors:
        """Quicker, and nearly the same. A model that cannot be converted, or is on a GPU, runs as usual."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._encode_in_8_bits, texts)

    async def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _encode(self, texts: Sequence[str]) -> Vectors:
        return np.asarray(self._loaded().encode(list(texts), show_progress_bar=False), np.float32)

    def _encode_in_8_bits(self, texts: Sequence[str]) -> Vectors:
        model = self._loaded()
        from metaharness.models.engines import encoder

        if not encoder.can_convert(model):
            return self._encode(texts)
        if self._encoder is None:
            self._encoder = encoder.Encoder(model)
        return np.asarray(self._encoder.encode(texts), np.float32)

    def _loaded(self) -> Any:
        if self._model is None:
            require_extra("local", "sentence_transformers")
            import sentence_transformers
            import transformers

            transformers.logging.set_verbosity_error()
            transformers.logging.disable_progress_bar()
            try:
                self._model = sentence_transformers.SentenceTransformer(self.settings.name, device=self.settings.device)
            except (OSError, ValueError, RuntimeError) as error:
                cause = str(error).strip().partition("\n")[0]
                raise UserError(
                    f"Cannot load {self.settings.name} ({cause}): check embedder.name and the network."
                ) from error
        return self._model


class Endpoint(OpenAICompatible):
    installed = True

    async def embed(self, texts: Sequence[str]) -> tuple[Vectors, int]:
        # Endpoints refuse an empty text, and one over their window. No token is shorter than a byte.
        cut = [text.encode()[: self.settings.max_tokens].decode(errors="ignore") or " " for text in texts]
        raw = await self.post("/embeddings", {"model": self.settings.name, "input": cut, **self.settings.extra})
        try:
            body = json.loads(raw)
            rows = [row["embedding"] for row in sorted(body["data"], key=lambda row: row.get("index", 0))]
            vectors = np.array(rows, np.float32)
            if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
                raise ValueError("not a vector for each text")
            return vectors, int((body.get("usage") or {}).get("prompt_tokens") or sum(map(len, cut)) // 4)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise TransientError(f"the embeddings endpoint sent a malformed reply: {raw[:200]!r}") from error
