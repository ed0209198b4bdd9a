"""ELMo's network (Peters et al. 2018): a language model in each direction, over words' bytes.

A word's embedding is a convolution over its bytes with max pooling, so no word is unknown. The LSTM
layers have residual connections. A head mixes the layers with learned weights, and reads the
result with a bidirectional LSTM.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...._internal.arrays import FloatArray, Int64Array
from ...._internal.validation import validate_int
from ....messages import Message, Parameter
from ....ragged import Ragged, arange_rows
from ...autograd import Batch, Tape, Tensor, Weights, ops
from ...layers import DIRECTIONS, Layers, TimeMajorOrder, WeightShapes, validate_dimensions
from ..encoder import EncoderInputs, EncoderNetwork, HeadType

_FILTER_WIDTH = 5
_BYTE_EMBEDDING_SIZE = 16
#: A longer word is represented by its first and last 32 bytes.
_MAX_WORD_BYTES = 64
#: The symbols that follow the 256 byte values.
_PADDING_SYMBOL, _START_SYMBOL, _END_SYMBOL = 256, 257, 258


def make_elmo_inputs(
    sentences: Iterable[Sequence[str]], max_length: int, margin: int = 0
) -> tuple[EncoderInputs, list[str]]:
    """Returns the windows and the distinct words, whose ids follow the boundary tokens 0 and 1."""
    word_ids: dict[str, int] = {}
    lengths = []

    def iter_ids() -> Iterable[int]:
        for words in sentences:
            lengths.append(len(words) + 2)
            yield from (0, *[word_ids.setdefault(word, len(word_ids) + 2) for word in words], 1)

    rows = Ragged.from_lengths(np.fromiter(iter_ids(), np.uint32), lengths)
    half = _MAX_WORD_BYTES // 2
    encoded_words = (word.encode() or b" " for word in word_ids)
    symbol_rows: list[Sequence[int]] = [
        [_START_SYMBOL],
        [_END_SYMBOL],
        *(word[:half] + word[half:][-half:] for word in encoded_words),
    ]
    symbols = np.fromiter((symbol for row in symbol_rows for symbol in row), np.uint32)
    word_bytes = Ragged.from_lengths(symbols, list(map(len, symbol_rows)))
    inputs = EncoderInputs.from_rows(rows, max_length, margin)
    return dataclasses.replace(inputs, word_bytes=word_bytes), list(word_ids)


@dataclass(frozen=True, kw_only=True)
class ElmoNetwork(EncoderNetwork):
    """The network of an `Elmo` model. `dim` and `layers` are those of each direction."""

    #: The size of the vocabulary that pre-training predicts, or 0 with a head.
    words: int

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_dimensions(self.layers, self.dim, 1, self.sequence_length)
        validate_int("sequence_length", self.sequence_length, 8)
        if self.pairs:
            raise ValueError(Message(t"ELMo does not support {Parameter('pairs')}; use BERT"))

    @property
    def output_size(self) -> int:
        """The size of both directions' states."""
        return 2 * self.dim

    def with_head(self, head: HeadType, labels: Sequence[str]) -> ElmoNetwork:
        """Returns a network with this head instead of the softmax over words."""
        return dataclasses.replace(self, head=head, labels=labels, words=0)

    def get_shapes(self) -> WeightShapes:
        """Returns the shapes of the weights."""
        dim = self.dim
        shapes = WeightShapes(bytes=(_END_SYMBOL + 1, _BYTE_EMBEDDING_SIZE))
        shapes.add_linear("bytes.filters", _FILTER_WIDTH * _BYTE_EMBEDDING_SIZE, 2 * dim)
        shapes.add_linear("bytes.word", 2 * dim, dim)
        shapes.add_layer_norm("bytes.norm", dim)
        for layer in range(self.layers):
            for direction in DIRECTIONS:
                shapes.add_recurrent(f"{layer}.{direction}", "lstm", dim, dim)
                shapes.add_layer_norm(f"{layer}.{direction}.norm", dim)
        if self.words:
            shapes.add_output("words", self.words, dim)
        if self.head:
            shapes.update({"head.scores": (self.layers + 1,), "head.gain": (1,)})
            shapes.add_bidirectional("head", "lstm", 2 * dim)
            shapes.add_output("labels", len(self.labels), 2 * dim)
        return shapes

    def get_frozen_prefixes(self, frozen_layers: int) -> tuple[str, ...]:
        """Returns the name prefixes of the convolution and of the first `frozen_layers` layers."""
        return "bytes", *(f"{layer}." for layer in range(frozen_layers))

    def compute_layer_states(
        self,
        tape: Tape,
        weights: Weights,
        inputs: EncoderInputs,
        window_indices: Int64Array,
        frozen_layers: int | None = None,
    ) -> list[list[Tensor]]:
        """Returns the forward and backward states of the word embeddings and of each layer."""
        layers = Layers(tape if frozen_layers is None else Tape(tape.worker), weights)
        batch = inputs.get_batch(window_indices)
        assert inputs.word_bytes is not None
        word_ids, word_indices = np.unique(batch.ids, return_inverse=True)
        words = Batch.from_rows(inputs.word_bytes, word_ids.astype(np.int64))
        embeddings = ops.gather(layers.tape, self._embed_words(layers, words), word_indices)
        states = [[layers.dropout(embeddings)] * 2]
        orders = [TimeMajorOrder(batch.lengths, reverse) for reverse in (False, True)]
        for layer in range(self.layers):
            if layer == frozen_layers:
                layers = Layers(tape, weights)
            outputs = []
            for direction, x, order in zip(DIRECTIONS, states[-1], orders, strict=True):
                name = f"{layer}.{direction}"
                update = ops.scale(layers.tape, layers.recurrent(x, [name], "lstm", order), 4)
                outputs.append(layers.layer_norm(ops.add(layers.tape, x, update), f"{name}.norm"))
            states.append(outputs)
        return states

    def _embed_words(self, layers: Layers, words: Batch) -> Tensor:
        """Applies the convolution to each sequence of bytes in `words`."""
        tape = layers.tape
        order = TimeMajorOrder(words.lengths)
        filter_offsets = np.arange(_FILTER_WIDTH) - _FILTER_WIDTH // 2
        positions = arange_rows(words.lengths)[:, None] + filter_offsets
        is_in_word = (positions >= 0) & (positions < words.lengths.repeat(words.lengths)[:, None])
        symbols = words.ids.take(np.arange(len(positions))[:, None] + filter_offsets, mode="clip")
        x = layers.embed("bytes", np.where(is_in_word, symbols, _PADDING_SYMBOL)[order.permutation])
        x = layers.linear(ops.scale(tape, x, 20), "bytes.filters")
        x = ops.gather(tape, ops.max_pool(tape, x, order.step_sizes), order.inverse[words.starts])
        return layers.layer_norm(layers.linear(ops.relu(tape, x), "bytes.word"), "bytes.norm")

    def encode_tokens(
        self,
        tape: Tape,
        weights: Weights,
        inputs: EncoderInputs,
        window_indices: Int64Array,
        output_rows: Int64Array | None = None,
        frozen_layers: int | None = None,
    ) -> Tensor:
        """Returns the head's mix of the layers, or without a head their mean."""
        states = self.compute_layer_states(tape, weights, inputs, window_indices, frozen_layers)
        outputs = [ops.concatenate(tape, directions) for directions in states]
        scores = weights.get("head.scores") or Tensor(np.zeros(len(outputs), np.float32))
        gain = weights.get("head.gain") or Tensor(np.ones(1, np.float32))
        x = ops.scalar_mix(tape, outputs, scores, gain)
        return x if output_rows is None else ops.gather(tape, x, output_rows)

    def embed_windows(
        self, tape: Tape, weights: Weights, inputs: EncoderInputs, window_indices: Int64Array
    ) -> FloatArray:
        """Returns the mean of each window's token vectors."""
        x = self.encode_tokens(tape, weights, inputs, window_indices)
        return ops.mean_pool(tape, x, inputs.get_batch(window_indices).lengths).data

    def compute_head_features(
        self,
        tape: Tape,
        weights: Weights,
        inputs: EncoderInputs,
        window_indices: Int64Array,
        output_rows: Int64Array | None,
        frozen_layers: int | None = None,
    ) -> Tensor:
        """Returns the states of the head's LSTM at `output_rows`, or their mean in each window."""
        layers = Layers(tape, weights)
        lengths = inputs.get_batch(window_indices).lengths
        x = self.encode_tokens(tape, weights, inputs, window_indices, None, frozen_layers)
        x = layers.bidirectional(layers.dropout(x), "head", "lstm", lengths)
        if output_rows is None:
            return ops.mean_pool(tape, x, lengths)
        return ops.gather(tape, x, output_rows)
