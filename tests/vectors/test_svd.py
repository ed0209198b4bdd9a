"""The truncated SVD of a `SparseMatrix`, which PMI vectors and LSA use."""

import numpy as np
import pytest
import threadpoolctl

from fastnlp import SparseMatrix


def to_sparse(dense):
    rows, columns = np.nonzero(dense)
    offsets = np.searchsorted(rows, np.arange(len(dense) + 1)).astype("u8")
    return SparseMatrix(
        offsets, columns.astype("u4"), dense[rows, columns].astype("f4"), dense.shape[1]
    )


@pytest.mark.parametrize("shape", [(1, 1), (4, 30), (30, 4), (300, 200), (5000, 70)])
def test_svd_matches_lapack(shape):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=shape) * (rng.random(shape) < 0.8) * 0.9 ** np.arange(shape[1])
    left, values, right = to_sparse(dense).svd(6)
    expected_left, expected_values, expected_right = np.linalg.svd(dense, full_matrices=False)
    np.testing.assert_allclose(values, np.pad(expected_values, (0, 6))[:6], rtol=1e-4)
    expected_product = expected_left[:, :6] * expected_values[:6] @ expected_right[:6]
    np.testing.assert_allclose(left * values @ right.T, expected_product, atol=2e-3)
    np.testing.assert_allclose(left.T @ left, np.diag(values > 0), atol=1e-5)


def test_svd_is_zero_beyond_the_rank():
    left, values, right = to_sparse(np.outer([3, 0, 4, 0], [1, 2, 2])).svd(3)
    np.testing.assert_allclose(values, [15, 0, 0], atol=1e-5)
    np.testing.assert_allclose(left, [[0.6, 0, 0], [0, 0, 0], [0.8, 0, 0], [0, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(right[:, 0], [1 / 3, 2 / 3, 2 / 3], atol=1e-6)
    _, values, _ = to_sparse(np.zeros((3, 2))).svd(2)
    assert not values.any()


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0)])
def test_svd_of_an_empty_matrix_is_zero(shape):
    left, values, right = to_sparse(np.zeros(shape)).svd(2)
    assert (left.shape, values.tolist(), right.shape) == ((shape[0], 2), [0, 0], (shape[1], 2))


def test_svd_does_not_depend_on_threads():
    rng = np.random.default_rng(0)
    matrix = to_sparse(rng.random((5000, 2500), "f4").clip(0.99) - np.float32(0.99))
    with threadpoolctl.threadpool_limits(1):
        expected_factors = matrix.svd(40, threads=1)
    for actual, expected in zip(matrix.svd(40, threads=3), expected_factors, strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_inconsistent_shapes_are_rejected():
    matrix = to_sparse(np.eye(3))
    with pytest.raises(ValueError, match=r"disagree|inconsistent"):
        SparseMatrix(matrix.indptr, matrix.indices, matrix.data, 2).transpose()
    with pytest.raises(ValueError, match="3 rows"):
        matrix.matmul(np.eye(2))
