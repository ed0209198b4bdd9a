"""Splits records into the windows that a language model reads."""

from dataclasses import dataclass

import numpy as np

from ...._internal.arrays import Int64Array
from ....ragged import arange_rows
from ...autograd import IdArray


def get_window_start(position: int, window_length: int) -> int:
    """Returns the start of the overlapping window that predicts the token after `position`."""
    stride = -(-window_length // 2)
    return max(0, (position - window_length) // stride + 1) * stride


@dataclass(frozen=True)
class ContextWindows:
    """Window `i` reads `lengths[i]` of the `ids` from `starts[i]`.

    Its first `context_lengths[i]` tokens are only context. Each other token predicts the next id.
    """

    ids: IdArray
    starts: Int64Array
    lengths: Int64Array
    context_lengths: Int64Array

    @classmethod
    def from_records(
        cls, ids: IdArray, offsets: Int64Array, window_length: int, *, overlap: bool
    ) -> ContextWindows:
        """Splits the records at `offsets`, each of which starts with a token that is not predicted.

        With `overlap`, tokens of later windows have at least half a window of context.
        """
        stride = -(-window_length // 2) if overlap else window_length
        sizes = np.diff(offsets) - 1
        window_counts = np.where(sizes > 0, 1 - (window_length - sizes).clip(max=0) // stride, 0)
        relative_starts = stride * arange_rows(window_counts)
        return cls(
            ids,
            np.repeat(offsets[:-1], window_counts) + relative_starts,
            np.minimum(np.repeat(sizes, window_counts) - relative_starts, window_length),
            (relative_starts > 0) * (window_length - stride),
        )

    def locate_tokens(self, window_indices: Int64Array) -> tuple[Int64Array, IdArray]:
        """Returns the offsets in `ids` of the windows' tokens, and the scored tokens' indices."""
        lengths = self.lengths[window_indices]
        positions = arange_rows(lengths)
        is_scored = positions >= np.repeat(self.context_lengths[window_indices], lengths)
        offsets = np.repeat(self.starts[window_indices], lengths) + positions
        return offsets, np.flatnonzero(is_scored).astype(np.uint32)
