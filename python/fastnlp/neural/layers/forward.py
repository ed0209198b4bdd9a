"""The forward pass of each kind of layer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._internal.arrays import FloatArray, Int64Array
from ...ragged import arange_rows
from ..autograd import IdArray, Tape, Tensor, Weights, ops
from ..autograd.attention import dot_product_attention, make_sequence_spans
from ..autograd.recurrent import run_recurrence
from .shapes import DIRECTIONS
from .state import DecoderState, TimeMajorOrder


def make_sinusoidal_positions(positions: Int64Array, dim: int) -> Tensor:
    """Returns the positional encodings of Vaswani et al. (2017), scaled like initial embeddings."""
    first = positions.min()
    columns = np.arange(dim)
    angles = np.arange(first, positions.max() + 1)[:, None] / 10_000 ** (columns // 2 * 2 / dim)
    table = 0.05 * np.sin(angles + columns % 2 * np.pi / 2)
    return Tensor(table.astype(np.float32)[positions - first])


@dataclass
class Layers:
    """Applies layers in one pass. A `name` is the prefix of a layer's keys in `weights`."""

    tape: Tape
    weights: Weights
    #: In incremental decoding, the state, which has already been extended by the new tokens.
    state: DecoderState | None = None
    #: The remaining fields configure Transformer blocks. Their defaults are GPT-2's.
    head_count: int = 1
    is_pre_norm: bool = True
    exact_gelu: bool = False
    epsilon: float = 1e-5

    def embed(self, name: str, ids: IdArray | Int64Array) -> Tensor:
        """Looks up `ids` in an embedding table."""
        return ops.gather(self.tape, self.weights[name], ids)

    def linear(self, x: Tensor, name: str) -> Tensor:
        """Applies an affine layer."""
        return ops.linear(
            self.tape, x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        )

    def layer_norm(self, x: Tensor, name: str) -> Tensor:
        """Applies layer normalization."""
        gain, bias = self.weights[f"{name}.gain"], self.weights[f"{name}.bias"]
        return ops.layer_norm(self.tape, x, gain, bias, self.epsilon)

    def dropout(self, x: Tensor) -> Tensor:
        """Applies dropout in training."""
        return ops.dropout(self.tape, x)

    def score_targets(self, x: Tensor, name: str, targets: IdArray) -> FloatArray:
        """Applies a softmax output layer, and returns the log probabilities of `targets`."""
        table, bias = self.weights[name], self.weights[f"{name}.bias"]
        return ops.score_targets(self.tape, x, table, bias, targets)

    def get_positions(self, lengths: Int64Array) -> Int64Array:
        """Returns each token's position in its sequence, counting the tokens in `state`."""
        start = self.state.cache_rows.shape[1] - lengths[0] if self.state else 0
        return arange_rows(lengths) + start

    def recurrent(self, x: Tensor, names: list[str], cell: str, order: TimeMajorOrder) -> Tensor:
        """Applies a stack of recurrent layers, with dropout after each."""
        x = ops.gather(self.tape, x, order.permutation)
        states = self.state.recurrent_states if self.state else {}
        for name in names:
            weight = self.weights[f"{name}.recurrent"]
            if name not in states:
                states[name] = np.zeros((2, order.step_sizes[0], len(weight.data)), np.float32)
            inputs = self.linear(x, f"{name}.input")
            x = run_recurrence(self.tape, cell, inputs, weight, order.step_sizes, states[name])
            x = self.dropout(x)
        return ops.gather(self.tape, x, order.inverse)

    def bidirectional(self, x: Tensor, name: str, cell: str, lengths: Int64Array) -> Tensor:
        """Concatenates the outputs of a forward and a backward recurrent layer."""
        outputs = []
        for direction in DIRECTIONS:
            order = TimeMajorOrder(lengths, reverse=direction == "backward")
            outputs.append(self.recurrent(x, [f"{name}.{direction}"], cell, order))
        return ops.concatenate(self.tape, outputs)

    def residual(self, x: Tensor, norm_name: str, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        """Adds `sublayer` to `x`, with layer normalization before the sublayer or after the sum."""
        output = self.dropout(sublayer(self.layer_norm(x, norm_name) if self.is_pre_norm else x))
        x = ops.add(self.tape, x, output)
        return x if self.is_pre_norm else self.layer_norm(x, norm_name)

    def self_attention(self, x: Tensor, name: str, spans: IdArray, is_causal: bool) -> Tensor:
        """Applies the attention sublayer of a Transformer block."""

        def apply_sublayer(x: Tensor) -> Tensor:
            x = self.linear(x, f"{name}.qkv")
            if self.state:
                cache = self.state.kv_caches[name]
                x = cache.append_and_attend(self.tape, x, self.state.cache_rows, self.head_count)
            else:
                x = dot_product_attention(
                    self.tape, x, x, spans, self.head_count, is_causal=is_causal
                )
            return self.linear(x, f"{name}.mix")

        return self.residual(x, f"{name}.norm1", apply_sublayer)

    def feed_forward(self, x: Tensor, name: str) -> Tensor:
        """Applies the feed-forward sublayer of a Transformer block."""

        def apply_sublayer(x: Tensor) -> Tensor:
            x = ops.gelu(self.tape, self.linear(x, f"{name}.up"), self.exact_gelu)
            return self.linear(x, f"{name}.down")

        return self.residual(x, f"{name}.norm2", apply_sublayer)

    def transformer_blocks(
        self, x: Tensor, names: list[str], lengths: Int64Array, is_causal: bool = False
    ) -> Tensor:
        """Applies a stack of Transformer blocks."""
        spans = make_sequence_spans(lengths, lengths)
        for name in names:
            x = self.feed_forward(self.self_attention(x, name, spans, is_causal), name)
        return x
