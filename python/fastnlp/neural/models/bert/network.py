"""BERT's network (Devlin et al. 2019). RoBERTa and DistilBERT differ from it in a few options."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.validation import validate_choice, validate_float, validate_int
from ....ragged import arange_rows
from ...autograd import Batch, Tape, Tensor, Weights, ops
from ...autograd.attention import make_sequence_spans
from ...layers import Layers, WeightShapes, validate_dimensions
from ..encoder import EncoderInputs, EncoderNetwork, HeadType

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta")


@dataclass(frozen=True, kw_only=True)
class BertNetwork(EncoderNetwork):
    """The network of a `Bert` model."""

    #: The `model_type` in transformers.
    family: str
    heads: int
    #: The hidden size of the feed-forward sublayers.
    inner: int
    #: The row counts of the token, position and segment embeddings.
    words: int
    positions: int
    segments: int
    #: The position id of a window's first token.
    first_position: int = 0
    epsilon: float = 1e-12
    exact_gelu: bool = True
    #: The optional layers that are present: "pooler", and the heads "masked" and "next".
    extras: Sequence[str] = ()
    #: How `embed` pools the tokens: "mean", "cls" or "max".
    pooling: str = "mean"
    #: Whether `embed` scales its vectors to unit length.
    normalize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_dimensions(self.layers, self.dim, self.heads, self.sequence_length)
        validate_choice("model_type", self.family, FAMILIES)
        validate_choice("pooling", self.pooling, ("mean", "cls", "max"))
        validate_float("epsilon", self.epsilon, max_value=1)
        max_length = self.positions - validate_int("the first position", self.first_position, 0)
        validate_int("sequence_length", self.sequence_length, 8, max_length)

    def with_head(self, head: HeadType, labels: Sequence[str]) -> Self:
        """Returns a network with this head instead of the pre-training heads."""
        extras = ["pooler"] if head == "texts" else []
        return dataclasses.replace(super().with_head(head, labels), extras=extras)

    def get_shapes(self) -> WeightShapes:
        """Returns the shapes of the weights."""
        dim = self.dim
        shapes = WeightShapes(embedding=(self.words, dim), positions=(self.positions, dim))
        if self.segments:
            shapes["segments"] = (self.segments, dim)
        shapes.add_layer_norm("first", dim)
        for layer in range(self.layers):
            shapes.add_transformer_block(f"{layer}", dim, self.inner)
        if "pooler" in self.extras:
            shapes.add_linear("pooler", dim, dim)
        if "masked" in self.extras:
            shapes.add_linear("masked.hidden", dim, dim)
            shapes.add_layer_norm("masked.norm", dim)
            shapes["embedding.bias"] = (self.words,)
        if "next" in self.extras:
            shapes.add_output("next", 2, dim)
        if self.head:
            shapes.add_output("labels", len(self.labels), dim)
        return shapes

    def get_frozen_prefixes(self, frozen_layers: int) -> tuple[str, ...]:
        """Returns the name prefixes of the embeddings and of the first `frozen_layers` layers."""
        layer_prefixes = (f"{layer}." for layer in range(frozen_layers))
        return "embedding", "positions", "segments", "first.", *layer_prefixes

    def encode_batch(
        self,
        tape: Tape,
        weights: Weights,
        batch: Batch,
        second_starts: Int64Array | None = None,
        output_rows: Int64Array | None = None,
        frozen_layers: int | None = None,
    ) -> Tensor:
        """Implements `encode_tokens`. Each sequence's second segment starts at `second_starts`."""
        layers = self._make_layers(tape if frozen_layers is None else Tape(tape.worker), weights)
        positions = arange_rows(batch.lengths)
        spans = make_sequence_spans(batch.lengths, batch.lengths)
        x = layers.embed("embedding", batch.ids)
        x = ops.add(layers.tape, x, layers.embed("positions", positions + self.first_position))
        if self.segments:
            if second_starts is None or self.segments == 1:
                second_starts = batch.lengths
            segment_ids = (positions >= second_starts.repeat(batch.lengths)).astype(np.uint32)
            x = ops.add(layers.tape, x, layers.embed("segments", segment_ids))
        x = layers.dropout(layers.layer_norm(x, "first"))
        for layer in range(self.layers):
            if layer == frozen_layers:
                layers = self._make_layers(tape, weights)
            x = layers.self_attention(x, f"{layer}", spans, is_causal=False)
            # The last feed-forward sublayer only needs the requested rows.
            if layer == self.layers - 1 and output_rows is not None:
                x = ops.gather(layers.tape, x, output_rows)
            x = layers.feed_forward(x, f"{layer}")
        return x

    def encode_tokens(
        self,
        tape: Tape,
        weights: Weights,
        inputs: EncoderInputs,
        window_indices: Int64Array,
        output_rows: Int64Array | None = None,
        frozen_layers: int | None = None,
    ) -> Tensor:
        """Returns the last layer's hidden states."""
        starts = None if inputs.second_starts is None else inputs.second_starts[window_indices]
        batch = inputs.get_batch(window_indices)
        return self.encode_batch(tape, weights, batch, starts, output_rows, frozen_layers)

    def embed_windows(
        self, tape: Tape, weights: Weights, inputs: EncoderInputs, window_indices: Int64Array
    ) -> FloatArray:
        """Returns one vector per window, by the `pooling` method."""
        batch = inputs.get_batch(window_indices)
        if self.pooling == "cls":
            return self.encode_tokens(tape, weights, inputs, window_indices, batch.starts).data
        x = self.encode_tokens(tape, weights, inputs, window_indices)
        if self.pooling == "max":
            return np.maximum.reduceat(x.data, batch.starts)
        return ops.mean_pool(tape, x, batch.lengths).data

    def compute_head_features(
        self,
        tape: Tape,
        weights: Weights,
        inputs: EncoderInputs,
        window_indices: Int64Array,
        output_rows: Int64Array | None,
        frozen_layers: int | None = None,
    ) -> Tensor:
        """Returns the hidden states at `output_rows`, or the pooler's output for each window."""
        rows = inputs.get_batch(window_indices).starts if output_rows is None else output_rows
        x = self.encode_tokens(tape, weights, inputs, window_indices, rows, frozen_layers)
        return ops.dropout(tape, self.apply_pooler(tape, weights, x) if output_rows is None else x)

    def apply_pooler(self, tape: Tape, weights: Weights, cls_states: Tensor) -> Tensor:
        """Transforms the hidden state of each window's first token."""
        activation = ops.relu if self.family == "distilbert" else ops.tanh
        return activation(tape, Layers(tape, weights).linear(cls_states, "pooler"))

    def apply_mlm_transform(self, tape: Tape, weights: Weights, x: Tensor) -> Tensor:
        """Returns the rows whose products with the embeddings are the scores of masked tokens."""
        layers = self._make_layers(tape, weights)
        x = ops.gelu(tape, layers.linear(x, "masked.hidden"), self.exact_gelu)
        return layers.layer_norm(x, "masked.norm")

    def _make_layers(self, tape: Tape, weights: Weights) -> Layers:
        return Layers(
            tape,
            weights,
            head_count=self.heads,
            is_pre_norm=False,
            exact_gelu=self.exact_gelu,
            epsilon=self.epsilon,
        )
