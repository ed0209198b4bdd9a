"""Conversion of one sequence, or of a batch in any accepted form, to values and offsets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..messages import Message, Parameter

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


class FlatSequences(NamedTuple):
    """Concatenated sequences.

    Attributes:
        values: The steps of all sequences, along the first axis.
        offsets: The index of each sequence's first step, followed by the number of steps.
        is_single: Whether the input was one sequence rather than a batch.
    """

    values: NDArray[Any]
    offsets: NDArray[np.uintp]
    is_single: bool


def flatten_sequences(sequences: Any, lengths: ArrayLike | None, ndim: int) -> FlatSequences:
    """Concatenates `sequences`, each of which has `ndim` dimensions.

    A batch is a `Ragged`, a list of arrays, a padded array with one more dimension, or a
    concatenated array with `lengths`.
    """
    import numpy as np

    from ..ragged import Ragged

    parameter = Parameter("lengths", quoted=False)
    if isinstance(sequences, Ragged):
        lengths = sequences.lengths
        sequences = sequences.values
    elif isinstance(sequences, list | tuple) and sequences and np.ndim(sequences[0]) == ndim:
        lengths = list(map(len, sequences)) if lengths is None else lengths
        sequences = np.concatenate(sequences)
    values = np.asarray(sequences)
    if values.ndim == ndim + 1:
        lengths = np.full(len(values), values.shape[1]) if lengths is None else lengths
        if np.shape(lengths) != (len(values),):
            raise ValueError(
                Message(t"{parameter} must have shape ({len(values)},), not {np.shape(lengths)}")
            )
        values = values[np.arange(values.shape[1]) < np.asarray(lengths)[:, None]]
    if values.ndim != ndim:
        raise ValueError(f"a sequence must have {ndim} dimensions, not shape {values.shape}")
    step_counts = np.asarray([len(values)] if lengths is None else lengths, np.int64)
    if step_counts.ndim != 1 or (step_counts < 0).any() or step_counts.sum() != len(values):
        raise ValueError(
            Message(t"{parameter} must be a list that sums to the {len(values)} steps")
        )
    offsets = np.concatenate([[0], np.cumsum(step_counts)]).astype(np.uintp)
    return FlatSequences(values, offsets, is_single=lengths is None)


def flatten_ids(
    subject: str | Parameter, sequences: Any, min_id: int, max_id: int
) -> FlatSequences:
    """Concatenates sequences of integers from `min_id` to `max_id` as uint32, in which -1 wraps."""
    values, offsets, is_single = flatten_sequences(sequences, None, 1)
    if values.size and (
        values.dtype.kind not in "iu" or values.min() < min_id or values.max() > max_id
    ):
        raise ValueError(Message(t"{subject} must be integers from {min_id} to {max_id}"))
    return FlatSequences(values.astype("u4"), offsets, is_single)
