"""Sparse matrices that do not need SciPy, and their truncated SVD."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._internal.arrays import FloatArray
from ._internal.job import Job
from ._internal.specs import CsrArrays
from ._internal.threads import WorkerPool
from ._internal.validation import validate_int
from .messages import Message, Parameter
from .ragged import concatenate_ranges

#: The rows in one task of dense algebra. It is fixed, so that results do not depend on the threads.
_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A matrix in compressed sparse row (CSR) format, with SciPy's attribute names.

    Attributes:
        indptr: The row offsets. Row `i` has the values `data[indptr[i]:indptr[i + 1]]`.
        indices: The column of each value in `data`.
        data: The stored values.
        width: The number of columns.

    Examples:
        >>> import fastnlp
        >>> import numpy as np
        >>> indptr, indices = np.uint64([0, 1, 2]), np.uint32([0, 2])
        >>> matrix = fastnlp.SparseMatrix(indptr, indices, np.float32([3, 4]), 3)
        >>> matrix.toarray().tolist()
        [[3.0, 0.0, 0.0], [0.0, 0.0, 4.0]]
        >>> left, values, right = matrix.svd(2)
        >>> values.round(3).tolist()
        [4.0, 3.0]
    """

    indptr: NDArray[np.uint64]
    indices: NDArray[np.uint32]
    data: FloatArray
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self.indptr) - 1, self.width

    def toarray(self) -> FloatArray:
        """Converts to a dense matrix.

        Returns:
            A new float32 array of `shape`.
        """
        dense = np.zeros(self.shape, np.float32)
        rows = np.repeat(np.arange(len(dense)), np.diff(self.indptr).astype(np.int64))
        dense[rows, self.indices] = self.data
        return dense

    def to_scipy(self) -> Any:
        """Converts to SciPy's format, which needs SciPy.

        Returns:
            A `scipy.sparse.csr_array` that shares `data`, and `indices` if int32 can index it.
        """
        from scipy.sparse import csr_array

        index_dtype = np.int32 if max(len(self.data), *self.shape) < 2**31 else np.int64
        arrays = self.data, self.indices.view(np.int32), self.indptr.astype(index_dtype)
        return csr_array(arrays, shape=self.shape)

    def select_rows(self, row_indices: NDArray[np.int64]) -> SparseMatrix:
        """Copies a selection of rows.

        Args:
            row_indices: The rows to copy, in the order of the result.

        Returns:
            A matrix with one row for each index.
        """
        starts = self.indptr.view(np.int64)[row_indices]
        lengths = np.diff(self.indptr).view(np.int64)[row_indices]
        offsets = np.concatenate([[0], lengths.cumsum()])
        positions = concatenate_ranges(starts, lengths)
        return SparseMatrix(
            offsets.astype(np.uint64), self.indices[positions], self.data[positions], self.width
        )

    def transpose(self) -> SparseMatrix:
        """Computes the transpose.

        Returns:
            A new matrix, also in CSR format.
        """
        arrays = _core.transpose_sparse(self._to_native(), Job(progress=False))
        return SparseMatrix(*arrays, self.shape[0])

    def matmul(self, dense: ArrayLike, *, threads: int | None = None) -> FloatArray:
        """Multiplies this matrix by a dense one.

        Args:
            dense: The right operand, with `width` rows.
            threads: The number of threads, or None for every core.

        Returns:
            The dense product.

        Raises:
            ValueError: `dense` is not a matrix with `width` rows.
        """
        right = np.ascontiguousarray(dense, np.float32)
        if right.ndim != 2:
            raise ValueError(Message(t"{Parameter('dense')} must have two axes, not {right.ndim}"))
        column_count = right.shape[1]
        job = Job(threads, progress=False)
        product = _core.multiply_sparse(self._to_native(), right.ravel(), column_count, job)
        return product.reshape(-1, column_count)

    def svd(
        self,
        k: int,
        *,
        iterations: int = 4,
        seed: int = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Computes a truncated singular value decomposition.

        The algorithm is randomized subspace iteration (Halko, Martinsson and Tropp 2011) with
        shifts (Feng, Yu, Xie and Tang 2024). The result does not depend on `threads`.

        Args:
            k: The number of singular values.
            iterations: The number of power iterations. More iterations are more accurate.
            seed: The seed of the random initial subspace.
            threads: The number of threads, or None for every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            `left`, `values` and `right`, such that `left * values @ right.T` is close to the best
            approximation of rank `k`. The entry of largest magnitude in each left vector is
            positive. Beyond the rank of the matrix, values and vectors are zero.
        """
        k = validate_int("k", k, 1)
        iterations = validate_int("iterations", iterations, 0)
        rng = np.random.default_rng(validate_int("seed", seed, 0))
        subspace_size = min(k + max(30, k // 2), *self.shape)
        if not subspace_size:
            left, right = (np.zeros((length, k), np.float32) for length in self.shape)
            return left, np.zeros(k, np.float32), right
        transposed = self.transpose()
        job = Job(threads, progress)
        with contextlib.closing(job), WorkerPool(_core.get_thread_count(job)) as pool:
            initial = rng.random((self.shape[0], subspace_size), np.float32)
            initial -= np.float32(0.5)
            right = transposed.matmul(initial, threads=threads)
            values = _orthonormalize(pool, right)
            # Two consecutive products square the singular values, and rounding would then lose
            # the small ones of an ill-conditioned matrix.
            is_ill_conditioned = values[-1] <= 0.01 * values[0]
            shift = np.float32(0)
            for iteration in range(iterations):
                job.report("factorizing", "passes", iteration, iterations)
                left = self.matmul(right, threads=threads)
                if is_ill_conditioned:
                    _orthonormalize(pool, left)
                product = transposed.matmul(left, threads=threads)
                product -= np.multiply(right, shift, out=right)
                right = product
                values = _orthonormalize(pool, right)
                shift = shift if is_ill_conditioned else max(shift, (shift + values[-1]) / 2)
            # One orthonormalization preserves the span, but leaves rounding errors in the basis.
            if is_ill_conditioned:
                _orthonormalize(pool, right)
            left = self.matmul(right, threads=threads)
            values, rotation, inverse_values = (
                array[..., :k] for array in _compute_principal_axes(pool, left)
            )
            left = _multiply_dense(pool, left, rotation * inverse_values)
            signs = np.where(left.max(axis=0) >= -left.min(axis=0), np.float32(1), np.float32(-1))
            left *= signs
            right = _multiply_dense(pool, right, rotation * (values > 0) * signs)
        padding = (0, k - len(values))
        return (
            np.pad(left, [(0, 0), padding]),
            np.pad(values, padding),
            np.pad(right, [(0, 0), padding]),
        )

    def _to_native(self) -> CsrArrays:
        return CsrArrays(self.indptr, self.indices, self.data, self.width)


class _PrincipalAxes(NamedTuple):
    #: The singular values, in descending order. A value below the rounding error is 0.
    values: FloatArray
    #: The right singular vectors, as columns.
    axes: FloatArray
    #: The reciprocals of `values`, with 0 for 0.
    inverse_values: FloatArray


def _map_row_blocks[Result](
    pool: WorkerPool, function: Callable[[slice], Result], row_count: int
) -> Iterator[Result]:
    starts = range(0, row_count, _BLOCK_ROWS)
    return pool.map(function, (slice(start, start + _BLOCK_ROWS) for start in starts))


def _multiply_dense(
    pool: WorkerPool, tall: FloatArray, right: FloatArray, out: FloatArray | None = None
) -> FloatArray:
    product = np.empty((len(tall), right.shape[1]), np.float32) if out is None else out

    def multiply_block(rows: slice) -> None:
        np.matmul(tall[rows], right, out=product[rows])

    list(_map_row_blocks(pool, multiply_block, len(tall)))
    return product


def _compute_principal_axes(pool: WorkerPool, tall: FloatArray) -> _PrincipalAxes:
    """Computes the SVD of `tall`, without its left vectors, from its Gram matrix."""

    def compute_gram_matrix(rows: slice) -> Any:
        block = tall[rows].astype(np.float64)
        return block.T @ block

    squares, axes = np.linalg.eigh(sum(_map_row_blocks(pool, compute_gram_matrix, len(tall))))
    values = np.sqrt(np.where(squares > 1e-11 * squares[-1], squares, 0)[::-1]).astype(np.float32)
    inverse_values = np.divide(1, values, out=np.zeros_like(values), where=values > 0)
    return _PrincipalAxes(values, axes[:, ::-1].astype(np.float32), inverse_values)


def _orthonormalize(pool: WorkerPool, tall: FloatArray) -> FloatArray:
    """Replaces the columns of `tall` by an orthonormal basis, and returns its singular values.

    Linearly dependent columns become zero.
    """
    values, axes, inverse_values = _compute_principal_axes(pool, tall)
    _multiply_dense(pool, tall, axes * inverse_values, out=tall)
    return values
