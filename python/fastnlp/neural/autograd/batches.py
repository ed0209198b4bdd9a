"""Batches of concatenated sequences, and their indices."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._internal.arrays import Int64Array
from ...ragged import Ragged, gather_rows

type IdArray = NDArray[np.uint32]


def get_sequence_indices(lengths: Int64Array) -> Int64Array:
    """Returns the index of each token's sequence."""
    return np.repeat(np.arange(len(lengths)), lengths)


def group_by_length(
    lengths: Int64Array,
    batch_tokens: int,
    rng: np.random.Generator | None = None,
    sort_by_length: bool = True,
) -> list[Int64Array]:
    """Splits the indices of sequences into batches of about `batch_tokens` tokens.

    With `sort_by_length`, a batch has sequences of similar lengths, from the longest. With `rng`,
    the batches are shuffled, and so are the sequences of each length.
    """
    order = rng.permutation(len(lengths)) if rng else np.arange(len(lengths))
    if sort_by_length:
        order = order[(-lengths[order]).argsort(kind="stable")]
    ends = np.flatnonzero(np.diff((lengths[order].cumsum() - 1) // batch_tokens)) + 1
    batches = np.split(order, ends) if len(order) else []
    return [batches[index] for index in rng.permutation(len(batches))] if rng else batches


class Batch(NamedTuple):
    """The token ids of several sequences, concatenated."""

    ids: IdArray
    lengths: Int64Array

    @classmethod
    def from_rows(cls, rows: Ragged[np.uint32], row_indices: Int64Array) -> Batch:
        """Copies the rows at `row_indices`."""
        return cls(*gather_rows(rows, row_indices))

    @property
    def starts(self) -> Int64Array:
        """The offset of each sequence in `ids`."""
        return np.asarray(self.lengths.cumsum() - self.lengths)

    def append_token(self, token_id: int) -> Batch:
        """Returns a copy with `token_id` at the end of each sequence."""
        return Batch(np.insert(self.ids, self.lengths.cumsum(), token_id), self.lengths + 1)

    def prepend_token(self, token_id: int) -> Batch:
        """Returns a copy with `token_id` at the start of each sequence."""
        return Batch(np.insert(self.ids, self.starts, token_id), self.lengths + 1)
