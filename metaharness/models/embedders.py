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
from metaharness.models.tokens import BYTES_PER_TOKEN

Vectors = NDArray[np.float32]


class Embedder(Model, Protocol):
    """A model that turns texts into vectors."""

    @property
    def installed(self) -> bool:
        """Whether the packages that it needs are installed."""

    async def embed(self, texts: Sequence[str]) -> tuple[Vectors, int]:
        """Try once to embed the texts. Return a vector for each, and the number of tokens that were charged."""


class _LocalSettings(local.Settings):
    corpus_precision: Literal["int8", "fp32"] = "fp32"  # A run that names none was made in fp32.


class SentenceTransformer:
    """An embedder in this process. It is loaded at its first use, since most runs never use it."""

    vendor = ""

    def __init__(self, **settings: Any) -> None:
        self.settings = _LocalSettings(**settings)
        self.identity = {"provider": "local", "name": self.settings.name}
        self._thread = ThreadPoolExecutor(1)
        self._model: Any = None
        self._int8_encoder: Any = None

    @property
    def installed(self) -> bool:
        return find_spec("sentence_transformers") is not None

    async def open(self) -> None:
        pass

    async def embed(self, texts: Sequence[str]) -> tuple[Vectors, int]:
        vectors = await asyncio.get_running_loop().run_in_executor(self._thread, self._encode, texts)
        return vectors, 0

    @property
    def corpus_in_8_bits(self) -> bool:
        """Whether a corpus should be embedded with `embed_in_8_bits`."""
        return self.settings.corpus_precision == "int8" and find_spec("openvino") is not None

    async def embed_in_8_bits(self, texts: Sequence[str]) -> Vectors:
        """Embed the texts with 8-bit weights, which is quicker and gives nearly the same vectors.

        A model that cannot be converted, or that is on a GPU, runs as usual.
        """
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._encode_in_8_bits, texts)

    async def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _encode(self, texts: Sequence[str]) -> Vectors:
        vectors = self._load_model().encode(list(texts), show_progress_bar=False)
        return np.asarray(vectors, np.float32)

    def _encode_in_8_bits(self, texts: Sequence[str]) -> Vectors:
        model = self._load_model()
        from metaharness.models.engines import encoder

        if not encoder.can_convert(model):
            return self._encode(texts)
        if self._int8_encoder is None:
            self._int8_encoder = encoder.Encoder(model)
        return np.asarray(self._int8_encoder.encode(texts), np.float32)

    def _load_model(self) -> Any:
        """Return the sentence-transformers model, loading it the first time."""
        if self._model is not None:
            return self._model
        require_extra("local", "sentence_transformers")
        import sentence_transformers
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        name = self.settings.name
        try:
            self._model = sentence_transformers.SentenceTransformer(name, device=self.settings.device)
        except (OSError, ValueError, RuntimeError) as error:
            cause, _, _ = str(error).strip().partition("\n")
            raise UserError(f"Cannot load {name} ({cause}): check embedder.name and the network.") from error
        return self._model


class Endpoint(OpenAICompatible):
    """An embedder behind a server that speaks OpenAI's embeddings API."""

    installed = True

    async def embed(self, texts: Sequence[str]) -> tuple[Vectors, int]:
        inputs = [self._make_acceptable(text) for text in texts]
        body = await self.post("/embeddings", {"model": self.settings.name, "input": inputs, **self.settings.extra})
        try:
            rows = sorted(body["data"], key=lambda row: row.get("index", 0))
            vectors = np.array([row["embedding"] for row in rows], np.float32)
            if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
                raise ValueError("not a vector for each text")
            usage = body.get("usage") or {}
            estimated_tokens = sum(len(text) for text in inputs) // BYTES_PER_TOKEN
            return vectors, int(usage.get("prompt_tokens") or estimated_tokens)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"the embeddings endpoint sent a malformed reply: {json.dumps(body)[:200]}"
            raise TransientError(cause, "error", billed=True) from error

    def _make_acceptable(self, text: str) -> str:
        """Return the text cut to the window, or a space if it is empty. Endpoints refuse long and empty texts."""
        # No token is shorter than a byte, so this many bytes always fit.
        truncated = text.encode()[: self.settings.max_tokens].decode(errors="ignore")
        return truncated or " "
