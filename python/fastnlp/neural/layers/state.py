"""The state of incremental decoding, and the token order of recurrent layers."""

import collections
from dataclasses import dataclass, field

import numpy as np

from ..._internal.arrays import FloatArray, Int64Array
from ...ragged import arange_rows
from ..autograd import IdArray, get_sequence_indices
from ..autograd.attention import KVCache


@dataclass
class DecoderState:
    """What a network caches of some sequences of equal length, so that it can extend them."""

    #: For each sequence, the row of each of its tokens in the `kv_caches`.
    cache_rows: IdArray = field(default_factory=lambda: np.empty((1, 0), np.uint32))
    kv_caches: dict[str, KVCache] = field(default_factory=lambda: collections.defaultdict(KVCache))
    #: The state of each recurrent layer, of shape (2, sequences, dim).
    recurrent_states: dict[str, FloatArray] = field(default_factory=dict)
    #: The id of every token so far, in the order of the cache rows.
    ids: list[int] = field(default_factory=list)

    def extend_sequences(self, ids: IdArray, parents: Int64Array) -> None:
        """Replaces the sequences by those at `parents`, each followed by an equal part of `ids`."""
        new_rows = np.arange(len(self.ids), len(self.ids) + len(ids), dtype=np.uint32)
        self.cache_rows = np.hstack([self.cache_rows[parents], new_rows.reshape(len(parents), -1)])
        self.recurrent_states = {
            name: state.take(parents, axis=1) for name, state in self.recurrent_states.items()
        }
        self.ids += ids.tolist()


class TimeMajorOrder:
    """The order in which a recurrent layer reads sequences of `lengths`.

    Attributes:
        permutation: The token at each time-major position.
        inverse: The time-major position of each token.
        step_sizes: The number of sequences that are active at each time step.
    """

    def __init__(self, lengths: Int64Array, reverse: bool = False) -> None:
        token_lengths = np.repeat(lengths, lengths)
        steps = arange_rows(lengths)
        if reverse:
            steps = token_lengths - 1 - steps
        keys = get_sequence_indices(lengths), -token_lengths, steps
        self.permutation = np.lexsort(keys).astype(np.uint32)
        self.inverse = self.permutation.argsort().astype(np.uint32)
        self.step_sizes: list[int] = np.bincount(steps).tolist()
