"""Encoder-decoder networks: the Transformer (Vaswani et al. 2017) and recurrent networks.

A recurrent decoder receives the encoder's final states at every step (Cho et al. 2014), and its
attention follows its last layer (Luong, Pham and Manning 2015). One table holds the embeddings of
both languages and is also the output layer.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.validation import get_choices, validate_choice
from ....messages import Message, Parameter
from ...autograd import Batch, Tensor, ops
from ...autograd.attention import additive_attention, dot_product_attention, make_sequence_spans
from ...layers import (
    Layers,
    NetworkOptions,
    TimeMajorOrder,
    WeightShapes,
    make_sinusoidal_positions,
    validate_dimensions,
)

type Seq2SeqArchitecture = Literal["transformer", "lstm", "gru", "rnn"]
type AttentionType = Literal["dot", "additive", "none"]


class EncoderOutput(NamedTuple):
    """What the decoder needs of the source sentences."""

    lengths: Int64Array
    #: The keys and values of the source tokens, for each cross-attention layer.
    memories: list[Tensor]
    #: For a recurrent encoder, one row per sentence.
    summary: Tensor | None


@dataclass(frozen=True)
class EncoderDecoder(NetworkOptions):
    """The network of a `Seq2Seq` model, whose `train` method documents the fields."""

    fingerprint_name: ClassVar[str] = "EncoderDecoder"

    architecture: Seq2SeqArchitecture
    attention: AttentionType
    layers: int
    dim: int
    heads: int
    sequence_length: int

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_choice("architecture", self.architecture, get_choices(Seq2SeqArchitecture))
        choices = ("dot",) if self._is_transformer else get_choices(AttentionType)
        validate_choice("attention", self.attention, choices)
        validate_dimensions(self.layers, self.dim, self.heads, self.sequence_length)
        if self.dim % 2:
            raise ValueError(Message(t"{Parameter('dim')} must be even, not {self.dim}"))

    @property
    def _is_transformer(self) -> bool:
        return self.architecture == "transformer"

    def _get_layer_names(self, stack: str) -> list[str]:
        return [f"{stack}.{layer}" for layer in range(self.layers)]

    @property
    def _cross_attention_names(self) -> list[str]:
        if self._is_transformer:
            return [f"{name}.source" for name in self._get_layer_names("decoder")]
        return [] if self.attention == "none" else ["decoder.source"]

    def get_shapes(self, vocab_size: int) -> WeightShapes:
        """Returns the shapes of the weights."""
        dim = self.dim
        shapes = WeightShapes({"embedding": (vocab_size, dim), "output.bias": (vocab_size,)})
        for layer in range(self.layers):
            if self._is_transformer:
                shapes.add_transformer_block(f"encoder.{layer}", dim, 2 * dim)
                shapes.add_transformer_block(f"decoder.{layer}", dim, 2 * dim)
            else:
                shapes.add_bidirectional(f"encoder.{layer}", self.architecture, dim)
                shapes.add_recurrent(f"decoder.{layer}", self.architecture, dim, dim)
        for name in self._cross_attention_names:
            shapes.add_layer_norm(f"{name}.norm", dim)
            shapes.add_linear(f"{name}.query", dim, dim)
            shapes.add_linear(f"{name}.memory", dim, 2 * dim)
            shapes.add_linear(f"{name}.mix", dim, dim)
            if self.attention == "additive":
                shapes[f"{name}.vector"] = (dim, 1)
        if not self._is_transformer:
            shapes.add_linear("encoder.summary", 2 * dim, dim)
            shapes.add_linear("decoder.hidden", 2 * dim, dim)
        shapes.add_layer_norm("encoder.last", dim)
        shapes.add_layer_norm("decoder.last", dim)
        return shapes

    def encode(self, layers: Layers, source: Batch) -> EncoderOutput:
        """Runs the encoder."""
        x = self._embed_tokens(layers, source)
        if self._is_transformer:
            x = layers.transformer_blocks(x, self._get_layer_names("encoder"), source.lengths)
        else:
            for name in self._get_layer_names("encoder"):
                x = layers.bidirectional(x, name, self.architecture, source.lengths)
        x = layers.layer_norm(x, "encoder.last")
        summary = None
        if not self._is_transformer:
            ends = source.lengths.cumsum()
            first_and_last = np.column_stack([ends - source.lengths, ends - 1])
            final_states = ops.gather(layers.tape, x, first_and_last)
            summary = ops.tanh(layers.tape, layers.linear(final_states, "encoder.summary"))
        memories = [layers.linear(x, f"{name}.memory") for name in self._cross_attention_names]
        return EncoderOutput(source.lengths, memories, summary)

    def decode(
        self,
        layers: Layers,
        encoded: EncoderOutput,
        target: Batch,
        source_indices: Int64Array,
        saved_weights: list[FloatArray] | None = None,
    ) -> Tensor:
        """Returns the decoder's hidden state for each token of `target`.

        `source_indices` has each token's source sentence, in ascending order. Each layer's
        cross-attention weights are appended to `saved_weights`.
        """
        tape = layers.tape
        x = self._embed_tokens(layers, target)
        query_counts = np.bincount(source_indices, minlength=len(encoded.lengths))
        cross_spans = make_sequence_spans(query_counts, encoded.lengths)

        def attend_to_source(x: Tensor, layer: int) -> Tensor:
            name = self._cross_attention_names[layer]
            memory = encoded.memories[layer]

            def apply_sublayer(x: Tensor) -> Tensor:
                x = layers.linear(x, f"{name}.query")
                if self.attention == "additive":
                    vector = layers.weights[f"{name}.vector"]
                    x = additive_attention(tape, x, memory, cross_spans, vector, saved_weights)
                else:
                    x = dot_product_attention(
                        tape, x, memory, cross_spans, self.heads, saved_weights=saved_weights
                    )
                return layers.linear(x, f"{name}.mix")

            return layers.residual(x, f"{name}.norm", apply_sublayer)

        names = self._get_layer_names("decoder")
        if encoded.summary is None:
            self_spans = make_sequence_spans(target.lengths, target.lengths)
            for layer, name in enumerate(names):
                x = layers.self_attention(x, name, self_spans, is_causal=True)
                x = layers.feed_forward(attend_to_source(x, layer), name)
        else:
            summary = ops.gather(tape, encoded.summary, source_indices)
            x = ops.add(tape, x, summary)
            x = layers.recurrent(x, names, self.architecture, TimeMajorOrder(target.lengths))
            x = ops.concatenate(tape, [x, attend_to_source(x, 0) if encoded.memories else summary])
            x = layers.dropout(ops.tanh(tape, layers.linear(x, "decoder.hidden")))
        return layers.layer_norm(x, "decoder.last")

    def _embed_tokens(self, layers: Layers, batch: Batch) -> Tensor:
        x = layers.embed("embedding", batch.ids)
        if self._is_transformer:
            positions = layers.get_positions(batch.lengths)
            x = ops.add(layers.tape, x, make_sinusoidal_positions(positions, self.dim))
        else:
            # This gives the embeddings the magnitude of the states that are added to them.
            x = ops.scale(layers.tape, x, 8)
        return layers.dropout(x)
