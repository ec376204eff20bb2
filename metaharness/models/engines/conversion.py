"""Writes a Llama or a dense Granite as an OpenVINO model with 8-bit weights.

    python -m metaharness.models.engines.conversion NAME FOLDER

OpenVINO's own exporter needs an older transformers than ours, and takes minutes. This builds the graph directly.
It runs in a process of its own, so that the host never holds the weights in full precision.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import openvino_tokenizers
import transformers
from openvino import opset13 as ops
from openvino.op.util import Variable, VariableInfo

Node = Any  # An operation in an OpenVINO graph.


class Graph:
    """Builds the graph of one forward pass, in the stateful form that OpenVINO GenAI turns into paged attention."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._config = model.config
        self._head_size = model.model.layers[0].self_attn.head_dim
        self._cache_writes: list[Node] = []
        self._tokens = _named_input("input_ids", [-1, -1], np.int64)
        self._mask = _named_input("attention_mask", [-1, -1], np.int64)
        self._positions = _named_input("position_ids", [-1, -1], np.int64)
        self._beams = _named_input("beam_idx", [-1], np.int32)

        frequencies = model.model.rotary_emb.inv_freq.float().numpy()
        positions = ops.unsqueeze(ops.convert(self._positions, np.float32), [1, 3])
        angles = positions * ops.constant(np.tile(frequencies, 2))
        self._cos = ops.cos(angles)
        self._sin = ops.sin(angles)

    def build(self) -> Any:
        """Return the OpenVINO model, which maps tokens to logits."""
        body = self._model.model
        residual_scale = getattr(self._config, "residual_multiplier", 1)
        embeddings = in_8_bits(_weights(body.embed_tokens) * getattr(self._config, "embedding_multiplier", 1))
        hidden = ops.gather(embeddings, self._tokens, 0)
        for layer in body.layers:
            attended = self._attention(self._rms_norm(hidden, layer.input_layernorm), layer.self_attn)
            hidden = hidden + _linear(attended, _weights(layer.self_attn.o_proj) * residual_scale)

            gate, up, down = _feed_forward_weights(layer)
            normed = self._rms_norm(hidden, layer.post_attention_layernorm)
            activated = ops.swish(_linear(normed, gate)) * _linear(normed, up)
            hidden = hidden + _linear(activated, down * residual_scale)

        output_weights = _weights(self._model.lm_head) / getattr(self._config, "logits_scaling", 1)
        logits = _linear(self._rms_norm(hidden, body.norm), output_weights)
        logits.output(0).set_names({"logits"})
        inputs = [self._tokens, self._mask, self._positions, self._beams]
        return openvino.Model([ops.result(logits)], self._cache_writes, inputs)

    def _rms_norm(self, hidden: Node, module: Any) -> Node:
        mean_square = ops.reduce_mean(ops.power(hidden, _scalar(2)), [-1], keep_dims=True)
        inverse_root = _scalar(1) / ops.sqrt(mean_square + _scalar(self._config.rms_norm_eps))
        return ops.constant(_weights(module)) * (hidden * inverse_root)

    def _attention(self, hidden: Node, module: Any) -> Node:
        queries = self._with_rotary_embedding(self._project_to_heads(hidden, module.q_proj))
        keys = self._with_past(self._with_rotary_embedding(self._project_to_heads(hidden, module.k_proj)))
        values = self._with_past(self._project_to_heads(hidden, module.v_proj))
        mask = ops.unsqueeze(ops.convert(self._mask, np.float32), [1, 2])  # Paged attention has no use for it.
        attended = ops.scaled_dot_product_attention(queries, keys, values, mask, _scalar(module.scaling), causal=True)
        return ops.reshape(ops.transpose(attended, [0, 2, 1, 3]), [0, 0, -1], special_zero=True)

    def _project_to_heads(self, hidden: Node, projection: Any) -> Node:
        """Apply a projection, and shape the result as (batch, head, token, feature)."""
        shape = [0, 0, projection.out_features // self._head_size, self._head_size]
        projected = ops.reshape(_linear(hidden, _weights(projection)), shape, special_zero=True)
        return ops.transpose(projected, [0, 2, 1, 3])

    def _with_rotary_embedding(self, heads: Node) -> Node:
        """Return queries or keys with the rotary position embedding applied."""
        half = self._head_size // 2
        first = ops.slice(heads, start=[0], stop=[half], step=[1], axes=[3])
        second = ops.slice(heads, start=[half], stop=[sys.maxsize], step=[1], axes=[3])
        return heads * self._cos + ops.concat([second * _scalar(-1), first], -1) * self._sin

    def _with_past(self, new: Node) -> Node:
        """Append keys or values to the cached ones. Return all, repeated for each query head that shares them."""
        query_heads = self._config.num_attention_heads
        key_value_heads = self._config.num_key_value_heads
        info = VariableInfo()
        info.data_shape = openvino.PartialShape([-1, key_value_heads, -1, self._head_size])
        info.data_type = openvino.Type.f32
        info.variable_id = f"past_{len(self._cache_writes)}"
        cache = Variable(info)

        batch_size = ops.gather(ops.shape_of(self._tokens), [0], 0)
        empty_shape = ops.concat([batch_size, ops.constant([key_value_heads, 0, self._head_size], np.int64)], 0)
        past = ops.read_value(ops.broadcast(_scalar(0), empty_shape), cache)
        past_and_new = ops.concat([ops.gather(past, self._beams, 0), new], 2)
        self._cache_writes.append(ops.assign(past_and_new, cache))

        repeats = [1, 1, query_heads // key_value_heads, 1, 1]
        repeated = ops.broadcast(ops.unsqueeze(past_and_new, 2), repeats, broadcast_spec="BIDIRECTIONAL")
        return ops.reshape(repeated, [0, query_heads, -1, self._head_size], special_zero=True)


def _feed_forward_weights(layer: Any) -> tuple[Any, Any, Any]:
    """Return the weights of the gate, up and down projections. Granite 4 stores the first two as one matrix."""
    if hasattr(layer, "shared_mlp"):
        gate, up = np.split(_weights(layer.shared_mlp.input_linear), 2)
        return gate, up, _weights(layer.shared_mlp.output_linear)
    return _weights(layer.mlp.gate_proj), _weights(layer.mlp.up_proj), _weights(layer.mlp.down_proj)


def _weights(module: Any) -> Any:
    return module.weight.detach().float().numpy()


def _linear(hidden: Node, weights: Any) -> Node:
    return ops.matmul(hidden, in_8_bits(weights), transpose_a=False, transpose_b=True)


def in_8_bits(weights: Any) -> Node:
    """Return a node that holds a matrix as bytes, with a scale and a zero point for each row.

    OpenVINO recognises this pattern, and multiplies in 8 bits.
    """
    lowest = np.minimum(weights.min(axis=1, keepdims=True), 0)
    highest = np.maximum(weights.max(axis=1, keepdims=True), 0)
    scale = np.maximum(highest - lowest, 1e-12) / 255
    zero_point = np.round(-lowest / scale)
    levels = weights / scale
    levels += zero_point  # In place, here and below: a vocabulary's matrix takes hundreds of megabytes.
    levels.round(out=levels).clip(0, 255, out=levels)

    def from_bytes(values: Any) -> Node:
        return ops.convert(ops.constant(values.astype(np.uint8)), np.float32)

    return (from_bytes(levels) - from_bytes(zero_point)) * ops.constant(scale.astype(np.float32))


def _scalar(value: float) -> Node:
    return ops.constant(np.float32(value))


def _named_input(name: str, shape: list[int], dtype: type) -> Node:
    parameter = ops.parameter(shape, dtype, name=name)
    parameter.output(0).set_names({name})
    return parameter


def convert(name: str, folder: Path) -> None:
    """Write the model `name` and its tokenizer into `folder`, in the form that OpenVINO GenAI loads."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="auto")
    openvino.save_model(Graph(model).build(), folder / "openvino_model.xml", compress_to_fp16=False)

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    # OpenVINO needs a tokenizer in its own form too, to hold a reply to its `choices`.
    encoder, decoder = openvino_tokenizers.convert_tokenizer(tokenizer, with_detokenizer=True)
    openvino.save_model(encoder, folder / "openvino_tokenizer.xml")
    openvino.save_model(decoder, folder / "openvino_detokenizer.xml")


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
