"""OpenAI's embeddings API."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from metaharness.apps.dialects.base import Json
from metaharness.errors import Rejected
from metaharness.models.rough_tokens import rough_count


def texts_of(body: Json) -> list[str]:
    texts = [body["input"]] if isinstance(body["input"], str) else list(body["input"])
    if not texts or not all(isinstance(text, str) for text in texts):
        raise Rejected("the gateway embeds texts, and not tokens: in LangChain, set check_embedding_ctx_length=False")
    return texts


def to_response(body: Json, texts: Sequence[str], vectors: Sequence[Sequence[float]]) -> Json:
    rows = [
        {"object": "embedding", "index": index, "embedding": _as_asked_for(vector, body)}
        for index, vector in enumerate(vectors)
    ]
    tokens = sum(rough_count(text) for text in texts)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": body["model"], "data": rows, "usage": usage}


def _as_asked_for(vector: Sequence[float], body: Json) -> Any:
    values = np.array(vector, "<f4")
    if body.get("dimensions"):  # OpenAI too cuts a vector short, and scales it back to length 1.
        values = values[: body["dimensions"]]
        values /= max(float(np.linalg.norm(values)), 1e-12)
    if body.get("encoding_format") == "base64":
        return base64.b64encode(values.tobytes()).decode()
    return values.tolist()
