"""The networks of language models. Each maps a token to a hidden state that predicts the next."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...._internal.validation import get_choices, validate_choice, validate_int
from ....lm import START
from ...autograd import Batch, Tape, Tensor, Weights, ops
from ...autograd.recurrent import GATE_COUNTS
from ...layers import (
    DecoderState,
    Layers,
    NetworkOptions,
    TimeMajorOrder,
    WeightShapes,
    make_sinusoidal_positions,
    validate_dimensions,
)

type LMArchitecture = Literal["lstm", "gru", "rnn", "transformer", "feed-forward", "log-bilinear"]
type PositionEncoding = Literal["learned", "sinusoidal"]

#: The output bias of a word that is never predicted.
SUPPRESSED_BIAS = -1e4


@dataclass(frozen=True)
class LMNetwork(NetworkOptions):
    """The network of a `NeuralLM`, whose `train` method documents the fields."""

    architecture: LMArchitecture
    layers: int
    dim: int
    heads: int
    window: int
    sequence_length: int
    positions: PositionEncoding
    tied: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_choice("architecture", self.architecture, get_choices(LMArchitecture))
        validate_choice("positions", self.positions, get_choices(PositionEncoding))
        validate_int("window", self.window, 1, 256)
        validate_int("heads", self.heads, 1, 1 << 14)
        heads = self.heads if self.architecture == "transformer" else 1
        validate_dimensions(self.layers, self.dim, heads, self.sequence_length)

    def get_shapes(self, vocab_size: int) -> WeightShapes:
        """Returns the shapes of the weights."""
        dim = self.dim
        shapes = WeightShapes({"embedding": (vocab_size, dim), "output.bias": (vocab_size,)})
        if not self.tied:
            shapes["output.weight"] = (vocab_size, dim)
        for layer in range(self.layers):
            if self.architecture in GATE_COUNTS:
                shapes.add_recurrent(f"{layer}", self.architecture, dim, dim)
            elif self.architecture == "transformer":
                shapes.add_transformer_block(f"{layer}", dim, 4 * dim)
            else:
                shapes.add_linear(f"{layer}.hidden", dim if layer else self.window * dim, dim)
        if self.architecture == "transformer":
            shapes.add_layer_norm("last", dim)
            if self.positions == "learned":
                shapes["positions"] = (self.sequence_length, dim)
        return shapes

    def get_output_layer(self, weights: Weights) -> tuple[Tensor, Tensor]:
        """Returns the table and the bias of the softmax."""
        return weights["embedding" if self.tied else "output.weight"], weights["output.bias"]

    def compute_hidden_states(
        self, tape: Tape, weights: Weights, batch: Batch, state: DecoderState | None = None
    ) -> Tensor:
        """Returns one row per token. With `state`, `batch` is one sequence that extends it."""
        if state:
            state.extend_sequences(batch.ids, np.zeros(1, np.int64))
        layers = Layers(tape, weights, state, self.heads)
        names = [*map(str, range(self.layers))]
        if self.architecture in ("feed-forward", "log-bilinear"):
            return self._apply_fixed_window(layers, names, batch)
        x = layers.embed("embedding", batch.ids)
        if self.architecture in GATE_COUNTS:
            order = TimeMajorOrder(batch.lengths)
            return layers.recurrent(layers.dropout(x), names, self.architecture, order)
        positions = layers.get_positions(batch.lengths)
        if self.positions == "learned":
            position_vectors = layers.embed("positions", positions)
        else:
            position_vectors = make_sinusoidal_positions(positions, self.dim)
        x = layers.dropout(ops.add(tape, x, position_vectors))
        x = layers.transformer_blocks(x, names, batch.lengths, is_causal=True)
        return layers.layer_norm(x, "last")

    def _apply_fixed_window(self, layers: Layers, names: list[str], batch: Batch) -> Tensor:
        """Applies the model of Bengio et al. (2003), or without tanh of Mnih and Hinton (2007)."""
        token_count = len(batch.ids)
        distances = np.arange(self.window)
        ids = (
            np.array(layers.state.ids[-token_count - self.window :]) if layers.state else batch.ids
        )
        contexts = ids[(np.arange(len(ids) - token_count, len(ids))[:, None] - distances).clip(0)]
        contexts[layers.get_positions(batch.lengths)[:, None] < distances] = START
        x = layers.dropout(layers.embed("embedding", contexts))
        for name in names:
            x = layers.linear(x, f"{name}.hidden")
            if self.architecture == "feed-forward":
                x = layers.dropout(ops.tanh(layers.tape, x))
        return x
