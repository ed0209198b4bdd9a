"""Exact nearest neighbors by cosine.

BLAS computes the dot products a block at a time, and the core ranks them.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from .. import _core
from .arrays import FloatArray

#: The result of one query: pairs of a row index and its score, by descending score.
type ScoredRows = list[tuple[int, float]]

#: The maximum number of query vectors in one matrix product.
_MAX_BATCH_VECTORS = 1024
#: The maximum number of analogies that share one batch of vectors.
_MAX_BATCH_ANALOGIES = 16 * _MAX_BATCH_VECTORS
#: The approximate number of dot products in one block.
_BLOCK_SIZE = 1 << 19
#: Building the quantized index takes about as long as this many single queries.
_QUERIES_BEFORE_QUANTIZING = 32


def compute_inverse_norms(vectors: FloatArray) -> FloatArray:
    """Returns the reciprocal of each row's L2 norm, or 0 for a row of zeros."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    inverse_norms: FloatArray = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return inverse_norms


def normalize_rows(vectors: FloatArray) -> FloatArray:
    """Returns `vectors` with each nonzero row scaled to an L2 norm of 1."""
    return vectors * compute_inverse_norms(vectors)[:, None]


class NeighborIndex:
    """Searches the rows of `matrix`. Each method searches only the first `row_count` rows."""

    def __init__(self, matrix: FloatArray) -> None:
        self._matrix = matrix
        self._inverse_norms = compute_inverse_norms(matrix)
        self._single_query_counter = itertools.count()

    def find_nearest(
        self, queries: FloatArray, excluded: Sequence[Sequence[int]], k: int, row_count: int
    ) -> Iterator[ScoredRows]:
        """Yields the `k` nearest rows to each query, apart from that query's `excluded` rows."""
        if len(queries) == 1 and next(self._single_query_counter) >= _QUERIES_BEFORE_QUANTIZING:
            yield self._search_quantized(queries, excluded[0], k, row_count)
            return
        for start in range(0, len(queries), _MAX_BATCH_VECTORS):
            batch = slice(start, start + _MAX_BATCH_VECTORS)
            terms = [[2 * index] for index in range(len(queries[batch]))]
            yield from self._rank_rows(queries[batch], terms, excluded[batch], k, row_count, False)

    def solve_analogies(
        self, triples: Sequence[Sequence[int]], k: int, row_count: int, is_multiplicative: bool
    ) -> Iterator[ScoredRows]:
        """For each triple of rows a, b and c, yields the `k` other rows that best fit b - a + c."""
        start = 0
        while start < len(triples):
            # The index of each distinct row among the vectors of this batch.
            indices: dict[int, int] = {}
            terms: list[list[int]] = []
            end = start
            while (
                end < len(triples)
                and len(indices) < _MAX_BATCH_VECTORS
                and len(terms) < _MAX_BATCH_ANALOGIES
            ):
                a, b, c = (2 * indices.setdefault(row, len(indices)) for row in triples[end])
                terms.append([a + 1, b, c])
                end += 1
            vectors = self._matrix[list(indices)]
            excluded = triples[start:end]
            results = self._rank_rows(vectors, terms, excluded, k, row_count, is_multiplicative)
            if not is_multiplicative:
                # Dividing by the norm of b - a + c turns the sums of cosines into cosines.
                units = normalize_rows(vectors)[np.array(terms) // 2]
                scales = compute_inverse_norms(units[:, 1] + units[:, 2] - units[:, 0]).tolist()
                results = [
                    [(row, score * scale) for row, score in result]
                    for result, scale in zip(results, scales, strict=True)
                ]
            yield from results
            start = end

    @functools.cached_property
    def _quantized_index(self) -> _core.QuantizedIndex:
        return _core.QuantizedIndex(self._matrix.ravel(), self._matrix.shape[1])

    def _search_quantized(
        self, query_row: FloatArray, excluded: Sequence[int], k: int, row_count: int
    ) -> ScoredRows:
        """Prunes the rows with the quantized index, and scores the remaining ones exactly."""
        query = np.ascontiguousarray(normalize_rows(query_row)[0])
        result_count = min(k, row_count) + len(excluded)
        rows = self._quantized_index.find_candidates(query, result_count, row_count)
        scores = self._matrix[rows] @ query * self._inverse_norms[rows]
        order = (-scores).argsort(kind="stable")[:result_count]
        results = zip(rows[order].tolist(), scores[order].tolist(), strict=True)
        return [(row, score) for row, score in results if row not in excluded][:k]

    def _rank_rows(
        self,
        vectors: FloatArray,
        terms: list[list[int]],
        excluded: Sequence[Sequence[int]],
        k: int,
        row_count: int,
        is_multiplicative: bool,
    ) -> list[ScoredRows]:
        """Ranks the rows for each list of `terms`.

        A term is twice an index into `vectors`, plus 1 if its cosine is subtracted or divides.
        """
        ranking = _core.Ranking(terms, excluded, min(k, row_count), is_multiplicative)
        unit_vectors = normalize_rows(vectors)
        # An odd multiple of 16, because rows that are a power of two apart share cache sets.
        block_rows = _BLOCK_SIZE // len(vectors) // 16 * 16 | 16
        for start in range(0, row_count, block_rows):
            rows = slice(start, min(row_count, start + block_rows))
            products = unit_vectors @ self._matrix[rows].T
            ranking.add_block(products.ravel(), self._inverse_norms[rows], start)
        return ranking.finish()
