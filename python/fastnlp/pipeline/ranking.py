"""Applies exact percentiles to stored rows in constant memory, by radix selection.

Each threshold takes five passes over the rows: four find it, 16 bits at a time, and one applies it.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .rows import KEPT, VERDICT_COLUMN, Rows, RowStore, get_rejection_verdict, get_score_column
from .steps import Step

_SIGN_BIT = np.uint64(1 << 63)
_DIGIT_BITS = 16
_DIGIT_VALUES = 1 << _DIGIT_BITS


class _Candidates(NamedTuple):
    """The records of one chunk that are still kept."""

    rows: Rows
    indices: NDArray[np.intp]
    keys: NDArray[np.uint64]


def _convert_to_ordered_integers(keys: NDArray[np.float64]) -> NDArray[np.uint64]:
    """Maps floats to integers with the same order. Adding 0.0 makes -0.0 equal to 0.0."""
    bits = np.ascontiguousarray(keys + 0.0).view(np.uint64)
    return np.where(bits >= _SIGN_BIT, ~bits, bits | _SIGN_BIT)


def _iter_candidates(
    store: RowStore, step: Step, step_index: int, sign: int
) -> Iterator[_Candidates]:
    """Yields the kept records with their keys times `sign`, and rejects those without a key."""
    for shard_index, first_record, rows in store.iter_chunks("r+"):
        scores = rows[:, get_score_column(step_index)]
        keys = step._compute_sort_keys(scores, shard_index, first_record)
        verdicts = rows[:, VERDICT_COLUMN]
        verdicts[(verdicts == KEPT) & np.isnan(keys)] = get_rejection_verdict(step_index)
        (indices,) = np.nonzero(verdicts == KEPT)
        yield _Candidates(rows, indices, _convert_to_ordered_integers(sign * keys[indices]))


def _keep_smallest(
    iter_candidates: Callable[[], Iterator[_Candidates]], keep_count: int, verdict: int
) -> None:
    """Assigns `verdict` to all candidates but the `keep_count` with the smallest keys."""
    # `threshold` is a prefix of the largest key to keep. `tie_count` is the number of records with
    # that prefix to keep.
    threshold, tie_count = 0, keep_count
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        histogram = np.zeros(_DIGIT_VALUES, np.int64)
        for candidates in iter_candidates():
            # A key with another prefix wraps around, or exceeds the range of a digit.
            digits = (candidates.keys >> np.uint64(shift)) - np.uint64(threshold << _DIGIT_BITS)
            digits = digits[digits < _DIGIT_VALUES]
            histogram += np.bincount(digits.astype(int), minlength=_DIGIT_VALUES)
        digit = int(histogram.cumsum().searchsorted(tie_count))
        threshold = threshold << _DIGIT_BITS | digit
        tie_count -= int(histogram[:digit].sum())
    for rows, indices, keys in iter_candidates():
        tied_indices = indices[keys == np.uint64(threshold)]
        rows[indices[keys > np.uint64(threshold)], VERDICT_COLUMN] = verdict
        rows[tied_indices[tie_count:], VERDICT_COLUMN] = verdict
        tie_count = max(tie_count - len(tied_indices), 0)


def reject_by_rank(store: RowStore, step: Step, step_index: int) -> None:
    """Rejects the kept records that `step` ranks too low or too high. Ties keep the earlier."""
    iter_candidates = functools.partial(_iter_candidates, store, step, step_index)
    kept_count = sum(len(candidates.indices) for candidates in iter_candidates(1))
    drop_counts = step._count_dropped(kept_count)
    for sign, drop_count in ((-1, drop_counts.lowest), (1, drop_counts.highest)):
        if drop_count:
            kept_count -= drop_count
            verdict = get_rejection_verdict(step_index)
            _keep_smallest(functools.partial(iter_candidates, sign), kept_count, verdict)
