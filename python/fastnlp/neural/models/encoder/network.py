"""The interface of an encoder's network."""

import abc
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from ...._internal.arrays import FloatArray, Int64Array
from ...autograd import Tape, Tensor, Weights
from ...layers import NetworkOptions, WeightShapes
from .inputs import EncoderInputs

#: What a head labels. Model files store these strings.
type HeadType = Literal["texts", "words"]


@dataclass(frozen=True, kw_only=True)
class EncoderNetwork(NetworkOptions):
    """The options and the forward passes of an encoder.

    A pass reads the windows of `inputs` at `window_indices`. `output_rows` selects tokens of that
    batch. With `frozen_layers`, the embeddings and that many layers run as in inference.
    """

    dim: int
    layers: int
    #: The number of tokens in a window.
    sequence_length: int
    head: HeadType | None = None
    labels: Sequence[str] = dataclasses.field(default_factory=list)
    #: Whether a record is two texts, or the name of the column that has the second.
    pairs: bool | str = False
    #: Whether only the first window of a long record is read.
    truncate: bool = False

    @property
    def output_size(self) -> int:
        """The size of a token's vector."""
        return self.dim

    @abc.abstractmethod
    def get_shapes(self) -> WeightShapes:
        """Returns the shapes of the weights."""

    @abc.abstractmethod
    def get_frozen_prefixes(self, frozen_layers: int) -> tuple[str, ...]:
        """Returns the name prefixes of the embeddings and of the first `frozen_layers` layers."""

    @abc.abstractmethod
    def encode_tokens(
        self,
        tape: Tape,
        weights: Weights,
        inputs: EncoderInputs,
        window_indices: Int64Array,
        output_rows: Int64Array | None = None,
        frozen_layers: int | None = None,
    ) -> Tensor:
        """Returns a vector for every token, or for those at `output_rows`."""

    @abc.abstractmethod
    def embed_windows(
        self, tape: Tape, weights: Weights, inputs: EncoderInputs, window_indices: Int64Array
    ) -> FloatArray:
        """Returns one pooled vector per window."""

    @abc.abstractmethod
    def compute_head_features(
        self,
        tape: Tape,
        weights: Weights,
        inputs: EncoderInputs,
        window_indices: Int64Array,
        output_rows: Int64Array | None,
        frozen_layers: int | None = None,
    ) -> Tensor:
        """Returns the input of the "labels" layer for each window, or for `output_rows`."""

    def compute_logits(
        self,
        tape: Tape,
        weights: Weights,
        inputs: EncoderInputs,
        window_indices: Int64Array,
        output_rows: Int64Array | None = None,
    ) -> FloatArray:
        """Returns the scores of the labels for each window, or for `output_rows`."""
        features = self.compute_head_features(tape, weights, inputs, window_indices, output_rows)
        logits: FloatArray = features.data @ weights["labels"].data.T + weights["labels.bias"].data
        return logits

    def with_head(self, head: HeadType, labels: Sequence[str]) -> Self:
        """Returns a network with this head, and without the layers that only pre-training uses."""
        return dataclasses.replace(self, head=head, labels=labels)
