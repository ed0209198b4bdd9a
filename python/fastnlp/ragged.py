"""Rows of different lengths in one flat array."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._internal.arrays import Int64Array


class Ragged[Scalar: np.generic]:
    """A sequence of rows of different lengths, stored in one flat NumPy array.

    Row `i` is `values[offsets[i]:offsets[i + 1]]`. It supports `len`, iteration, indexing and
    slicing. A row, and a slice with step 1, share the memory of `values`.

    Args:
        values: The elements of all rows, concatenated.
        offsets: The start of each row, followed by `len(values)`. It must be sorted and start at 0.

    Attributes:
        values: The elements of all rows.
        offsets: The row boundaries, as an int64 array.

    Raises:
        ValueError: `offsets` is not sorted from 0 to `len(values)`.

    Examples:
        >>> import numpy as np
        >>> import fastnlp
        >>> rows = fastnlp.Ragged(np.array([7, 8, 9]), [0, 2, 2, 3])
        >>> rows.tolist()
        [[7, 8], [], [9]]
        >>> rows.lengths.tolist()
        [2, 0, 1]
    """

    __slots__ = ("offsets", "values")

    def __init__(self, values: NDArray[Scalar], offsets: ArrayLike) -> None:
        self.values = np.asarray(values)
        self.offsets = np.asarray(offsets, dtype=np.int64)
        if (
            self.offsets.ndim != 1
            or not self.offsets.size
            or self.offsets[[0, -1]].tolist() != [0, len(self.values)]
            or (self.lengths < 0).any()
        ):
            raise ValueError(
                f"offsets must be sorted from 0 to the number of values, {len(self.values)}"
            )

    @classmethod
    def from_lengths(cls, values: NDArray[Scalar], lengths: ArrayLike) -> Ragged[Scalar]:
        """Creates rows from their lengths.

        Args:
            values: The elements of all rows, concatenated.
            lengths: The length of each row. The sum must be `len(values)`.

        Returns:
            The rows, which share the memory of `values`.

        Raises:
            ValueError: A length is negative, or the sum is not `len(values)`.
        """
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The length of each row."""
        return np.diff(self.offsets)

    def __len__(self) -> int:
        """Returns the number of rows."""
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: SupportsIndex) -> NDArray[Scalar]: ...
    @overload
    def __getitem__(self, index: slice) -> Ragged[Scalar]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> NDArray[Scalar] | Ragged[Scalar]:
        """Returns one row as an array, or a slice of the rows as a `Ragged`."""
        if not isinstance(index, slice):
            row = range(len(self))[operator.index(index)]
            return self.values[self.offsets[row] : self.offsets[row + 1]]
        rows = range(len(self))[index]
        if rows.step == 1:
            offsets = self.offsets[rows.start : rows.start + len(rows) + 1]
            return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        return Ragged.from_lengths(*gather_rows(self, np.array(rows, np.int64)))

    def __iter__(self) -> Iterator[NDArray[Scalar]]:
        """Yields each row as an array."""
        return (self.values[start:end] for start, end in itertools.pairwise(self.offsets.tolist()))

    def __eq__(self, other: object) -> bool:
        """Returns whether `other` has equal rows."""
        if not isinstance(other, Ragged):
            return NotImplemented
        return np.array_equal(self.offsets, other.offsets) and np.array_equal(
            self.values, other.values
        )

    def tolist(self) -> list[list[Any]]:
        """Converts the rows to Python lists.

        Returns:
            One list of Python scalars for each row.
        """
        values = self.values.tolist()
        return [values[start:end] for start, end in itertools.pairwise(self.offsets.tolist())]

    def __repr__(self) -> str:
        """Shows the numbers of rows and values, and the dtype."""
        return f"<Ragged of {len(self)} rows, {len(self.values)} {self.values.dtype} values>"


def arange_rows(lengths: Int64Array) -> Int64Array:
    """Returns the concatenation of `arange(length)` for each of `lengths`."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths))


def concatenate_ranges(starts: Int64Array, lengths: Int64Array) -> Int64Array:
    """Returns the concatenation of `arange(start, start + length)` for each start and length."""
    return np.repeat(starts, lengths) + arange_rows(lengths)


def gather_rows(rows: Ragged[Any], indices: Int64Array) -> tuple[NDArray[Any], Int64Array]:
    """Returns the concatenated values of the rows at `indices`, and the lengths of those rows."""
    lengths = rows.offsets[indices + 1] - rows.offsets[indices]
    return rows.values[concatenate_ranges(rows.offsets[indices], lengths)], lengths
