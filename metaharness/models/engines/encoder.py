"""Runs a BERT sentence encoder in 8 bits on a CPU, for embedding a whole corpus."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import openvino
import torch

from metaharness.models.engines.base import OPENVINO_PROPERTIES
from metaharness.models.engines.conversion import in_8_bits

_BATCH_SIZE = 8  # It is small, so that texts in order of length need little padding.


class _Traceable(torch.nn.Module):  # type: ignore[misc]
    """Wraps a SentenceTransformer so that it takes and returns plain tensors, which OpenVINO can trace."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.model({"input_ids": input_ids, "attention_mask": attention_mask})["sentence_embedding"]


def can_convert(model: Any) -> bool:
    """Return whether `Encoder` can run this SentenceTransformer."""
    network = model.transformers_model
    is_bert = network is not None and network.config.model_type == "bert"
    return is_bert and model.device.type == "cpu" and not model.default_prompt_name


class Encoder:
    """A SentenceTransformer, converted to OpenVINO with 8-bit weights."""

    def __init__(self, model: Any) -> None:
        self._model = model.eval()
        example_input = self._tokenize(["a longer text", "text"])
        with warnings.catch_warnings(action="ignore"):  # Tracing warns of each branch that it fixes.
            graph = openvino.convert_model(_Traceable(model), example_input=example_input)
        _quantise_linear_layers(graph)
        self._compiled = openvino.Core().compile_model(graph, "CPU", OPENVINO_PROPERTIES)

    def encode(self, texts: Sequence[str]) -> Any:
        """Return a matrix with a row for each text."""
        vectors = []
        for start in range(0, len(texts), _BATCH_SIZE):
            input_ids, attention_mask = self._tokenize(texts[start : start + _BATCH_SIZE])
            outputs = self._compiled([input_ids.numpy(), attention_mask.numpy()])
            vectors.append(outputs[0])
        return np.concatenate(vectors)

    def _tokenize(self, texts: Sequence[str]) -> tuple[Any, Any]:
        encoded = self._model.tokenizer(
            list(texts), padding=True, truncation=True, max_length=self._model.max_seq_length, return_tensors="pt"
        )
        return encoded["input_ids"], encoded["attention_mask"]


def _quantise_linear_layers(graph: Any) -> None:
    """Replace the weights of each linear layer in `graph` with their 8-bit form."""
    for node in graph.get_ops():
        if node.get_type_name() == "MatMul" and node.get_transpose_b():
            weights = node.input_value(1).get_node()
            if weights.get_type_name() == "Constant":
                node.input(1).replace_source_output(in_8_bits(weights.data).output(0))
