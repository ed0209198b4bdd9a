"""Attention operations.

A row of `queries` starts with a query, and a row of `memory` ends with a key and then a value. In
self-attention, one tensor is therefore both.
"""

from typing import NamedTuple

import numpy as np

from ..._core import NeuralKernels
from ..._internal.arrays import FloatArray, Int64Array
from .batches import IdArray
from .tape import Tape
from .tensor import Tensor


class _AttentionInputs(NamedTuple):
    queries: FloatArray
    memory: FloatArray
    sequences: IdArray
    dim: int
    head_count: int
    is_causal: bool


def make_sequence_spans(query_counts: Int64Array, key_counts: Int64Array) -> IdArray:
    """Returns (first query, query count, first key, key count) for each sequence with a query."""
    first_queries = query_counts.cumsum() - query_counts
    first_keys = key_counts.cumsum() - key_counts
    spans = np.stack([first_queries, query_counts, first_keys, key_counts], axis=1)
    return spans.astype(np.uint32)[query_counts > 0]


def dot_product_attention(
    tape: Tape,
    queries: Tensor,
    memory: Tensor,
    spans: IdArray,
    head_count: int,
    *,
    is_causal: bool = False,
    saved_weights: list[FloatArray] | None = None,
) -> Tensor:
    """Computes scaled multi-head attention (Vaswani et al. 2017).

    The attention weights are appended to `saved_weights` as one flat array.
    """
    is_self_attention = queries is memory
    dim = memory.data.shape[1] // (3 if is_self_attention else 2)
    inputs = _AttentionInputs(queries.data, memory.data, spans, dim, head_count, is_causal)
    result = tape.allocate_array((len(queries.data), dim))
    weights = NeuralKernels.attention(inputs, result, saved_weights is not None)
    if saved_weights is not None:
        saved_weights.append(weights)

    def backward(gradient: FloatArray) -> None:
        query_gradient = tape.allocate_array(queries.data.shape)
        memory_gradient = None if is_self_attention else tape.allocate_array(memory.data.shape)
        NeuralKernels.attention_backward(inputs, gradient, query_gradient, memory_gradient)
        queries.add_gradient(query_gradient)
        if memory_gradient is not None:
            memory.add_gradient(memory_gradient)

    return tape.record(result, backward)


def additive_attention(
    tape: Tape,
    queries: Tensor,
    memory: Tensor,
    spans: IdArray,
    vector: Tensor,
    saved_weights: list[FloatArray] | None = None,
) -> Tensor:
    """Computes attention whose score is `tanh(query + key) @ vector` (Bahdanau et al. 2015).

    The attention weights are appended to `saved_weights` as one flat array per sequence.
    """
    keys, values = np.split(memory.data, 2, axis=1)
    result = tape.allocate_array(queries.data.shape)
    saved_sequences = []
    for first_query, query_count, first_key, key_count in spans.tolist():
        query_rows = slice(first_query, first_query + query_count)
        key_rows = slice(first_key, first_key + key_count)
        hidden = np.tanh(queries.data[query_rows, None] + keys[key_rows])
        scores = hidden @ vector.data[:, 0]
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        result[query_rows] = weights @ values[key_rows]
        if tape.is_training:
            saved_sequences.append((query_rows, key_rows, hidden, weights))
        if saved_weights is not None:
            saved_weights.append(weights.ravel())

    def backward(gradient: FloatArray) -> None:
        key_gradient, value_gradient = np.split(memory.gradient, 2, axis=1)
        for query_rows, key_rows, hidden, weights in saved_sequences:
            value_gradient[key_rows] += weights.T @ gradient[query_rows]
            weight_gradient = gradient[query_rows] @ values[key_rows].T
            mean = (weight_gradient * weights).sum(axis=1, keepdims=True)
            score_gradient = weights * (weight_gradient - mean)
            vector.gradient[:, 0] += score_gradient.ravel() @ hidden.reshape(
                score_gradient.size, -1
            )
            sum_gradient = score_gradient[..., None] * (1 - hidden * hidden)
            queries.gradient[query_rows] += sum_gradient.sum(axis=1) * vector.data.T
            key_gradient[key_rows] += sum_gradient.sum(axis=0) * vector.data.T

    return tape.record(result, backward)


class KVCache:
    """The keys and values of one self-attention layer, with one row per token in arrival order."""

    def __init__(self) -> None:
        self._rows = np.empty((0, 0), np.float32)
        self._row_count = 0

    def append_and_attend(
        self, tape: Tape, qkv: Tensor, cache_rows: IdArray, head_count: int
    ) -> Tensor:
        """Caches the keys and values in `qkv`, and computes causal attention for its queries.

        Each row of `cache_rows` lists the cache rows of one sequence, including its new tokens.
        Either every sequence has one new token, or there is one sequence, which owns every row.
        """
        dim = qkv.data.shape[1] // 3
        sequence_count, length = cache_rows.shape
        start = self._row_count
        self._row_count += len(qkv.data)
        if self._row_count > len(self._rows):
            previous = self._rows
            self._rows = np.empty((4 * self._row_count, 2 * dim), np.float32)
            self._rows[:start, : previous.shape[1]] = previous[:start]
        self._rows[start : self._row_count] = qkv.data[:, dim:]
        spans = make_sequence_spans(
            np.full(sequence_count, len(qkv.data) // sequence_count),
            np.full(sequence_count, length),
        )
        if len(qkv.data) > sequence_count:
            memory = Tensor(self._rows)
            return dot_product_attention(tape, qkv, memory, spans, head_count, is_causal=True)
        result = np.empty((sequence_count, dim), np.float32)
        inputs = _AttentionInputs(qkv.data, self._rows, spans, dim, head_count, False)
        NeuralKernels.attention_step(inputs, cache_rows, result)
        return Tensor(result)
