"""Differentiable operations on matrices with one row per token, each with its backward pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._core import NeuralKernels
from ..._internal.arrays import FloatArray, Int64Array
from .batches import IdArray, get_sequence_indices
from .tape import Tape
from .tensor import Tensor

#: The output layer computes about this many scores at a time.
_MAX_SCORES_PER_CHUNK = 1 << 22


def gather(tape: Tape, table: Tensor, row_indices: IdArray | Int64Array) -> Tensor:
    """Selects rows of `table`. With a matrix of indices, each result concatenates several rows."""

    def backward(gradient: FloatArray) -> None:
        indices = np.ascontiguousarray(row_indices, np.uint32)
        NeuralKernels.scatter_add(table.gradient, indices, gradient, table.data.shape[1])

    return tape.record(table.data.take(row_indices, axis=0).reshape(len(row_indices), -1), backward)


def concatenate(tape: Tape, tensors: list[Tensor], axis: int = 1) -> Tensor:
    """Concatenates the columns of `tensors`, or their rows if `axis` is 0."""

    def backward(gradient: FloatArray) -> None:
        ends = np.cumsum([tensor.data.shape[axis] for tensor in tensors[:-1]])
        for tensor, tensor_gradient in zip(tensors, np.split(gradient, ends, axis), strict=True):
            tensor.add_gradient(tensor_gradient.copy())

    return tape.record(np.concatenate([tensor.data for tensor in tensors], axis), backward)


def linear(tape: Tape, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Computes `x @ weight + bias`."""

    def backward(gradient: FloatArray) -> None:
        weight.add_product_gradient(tape.worker, x.data, gradient)
        bias.add_gradient(gradient.sum(axis=0))
        x.add_gradient(tape.matmul(gradient, weight, transpose=True))

    return tape.record(tape.matmul(x.data, weight, bias.data), backward)


def add(tape: Tape, x: Tensor, y: Tensor) -> Tensor:
    """Adds two tensors of the same shape."""

    def backward(gradient: FloatArray) -> None:
        # `add_gradient` takes ownership, so `x` gets a copy.
        x.add_gradient(np.positive(gradient, out=tape.allocate_array(gradient.shape)))
        y.add_gradient(gradient)

    return tape.record(np.add(x.data, y.data, out=tape.allocate_array(x.data.shape)), backward)


def scale(tape: Tape, x: Tensor, factor: float) -> Tensor:
    """Multiplies `x` by a constant."""
    return tape.record(x.data * factor, lambda gradient: x.add_gradient(gradient * factor))


def tanh(tape: Tape, x: Tensor) -> Tensor:
    """Applies the hyperbolic tangent."""
    result = np.tanh(x.data)
    return tape.record(result, lambda gradient: x.add_gradient(gradient * (1 - result * result)))


def relu(tape: Tape, x: Tensor) -> Tensor:
    """Applies the rectified linear unit."""
    return tape.record(x.data.clip(0), lambda gradient: x.add_gradient(gradient * (x.data > 0)))


def gelu(tape: Tape, x: Tensor, is_exact: bool) -> Tensor:
    """Applies the exact GELU, or its tanh approximation."""

    def backward(gradient: FloatArray) -> None:
        NeuralKernels.gelu_backward(x.data, is_exact, gradient)
        x.add_gradient(gradient)

    result = tape.allocate_array(x.data.shape)
    NeuralKernels.gelu(x.data, is_exact, result)
    return tape.record(result, backward)


def mean_pool(tape: Tape, x: Tensor, lengths: Int64Array) -> Tensor:
    """Averages the rows of each sequence."""
    inverse_lengths = (1 / lengths[:, None]).astype(np.float32)
    sequence_indices = get_sequence_indices(lengths).astype(np.uint32)
    sums = np.zeros((len(lengths), x.data.shape[1]), np.float32)
    NeuralKernels.scatter_add(sums, sequence_indices, x.data, sums.shape[1])
    return tape.record(
        sums * inverse_lengths,
        lambda gradient: x.add_gradient((gradient * inverse_lengths)[sequence_indices]),
    )


def max_pool(tape: Tape, x: Tensor, step_sizes: Sequence[int]) -> Tensor:
    """Computes the maximum over each sequence. `x` is time-major, as in `recurrent`."""
    ends = np.cumsum(step_sizes)[:-1]
    first_step, *later_steps = np.split(x.data, ends)
    result = first_step.copy()
    for rows in later_steps:
        np.maximum(result[: len(rows)], rows, out=result[: len(rows)])

    def backward(gradient: FloatArray) -> None:
        steps = zip(np.split(x.data, ends), np.split(x.gradient, ends), strict=True)
        for rows, row_gradient in steps:
            # In a tie, the first maximum gets the entire gradient.
            routed = gradient[: len(rows)] * (rows == result[: len(rows)])
            row_gradient += routed
            gradient[: len(rows)] -= routed

    return tape.record(result, backward)


def scalar_mix(tape: Tape, tensors: list[Tensor], scores: Tensor, gain: Tensor) -> Tensor:
    """Computes `gain` times the mean of `tensors`, weighted by the softmax of `scores`."""
    weights = np.exp(scores.data - scores.data.max())
    weights /= weights.sum()

    def backward(gradient: FloatArray) -> None:
        projections = np.array([np.vdot(gradient, tensor.data) for tensor in tensors])
        gain.add_gradient(np.array([weights @ projections]))
        scores.add_gradient(gain.data * weights * (projections - weights @ projections))
        for weight, tensor in zip(weights * gain.data, tensors, strict=True):
            tensor.add_gradient(weight * gradient)

    stacked = np.stack([tensor.data for tensor in tensors])
    return tape.record(np.tensordot(weights * gain.data, stacked, 1), backward)


def layer_norm(tape: Tape, x: Tensor, gain: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """Standardizes each row, and then applies `gain` and `bias`."""

    def backward(gradient: FloatArray) -> None:
        NeuralKernels.layer_norm_backward(
            x.data, gain.data, epsilon, gradient, gain.gradient, bias.gradient
        )
        x.add_gradient(gradient)

    result = tape.allocate_array(x.data.shape)
    NeuralKernels.layer_norm(x.data, gain.data, bias.data, epsilon, result)
    return tape.record(result, backward)


def dropout(tape: Tape, x: Tensor) -> Tensor:
    """Applies inverted dropout at the tape's rate."""
    if not tape.dropout:
        return x
    rate = tape.dropout
    seed = int(tape.rng.integers(2**32))

    def apply_mask(values: FloatArray) -> FloatArray:
        result = tape.allocate_array(values.shape)
        NeuralKernels.dropout(values, rate, seed, result)
        return result

    return tape.record(apply_mask(x.data), lambda gradient: x.add_gradient(apply_mask(gradient)))


class _LossGradient(NamedTuple):
    loss_weight: float
    label_smoothing: float
    bias_gradient: FloatArray


class TopPredictions(NamedTuple):
    """The most probable words for each row, in descending order."""

    ids: IdArray
    log_probs: FloatArray


def _split_rows(row_count: int, vocab_size: int) -> list[slice]:
    chunk_count = -(-row_count // max(_MAX_SCORES_PER_CHUNK // vocab_size, 256))
    return [
        slice(row_count * index // chunk_count, row_count * (index + 1) // chunk_count)
        for index in range(chunk_count)
    ]


def score_targets(
    tape: Tape, x: Tensor, table: Tensor, bias: Tensor, targets: IdArray, label_smoothing: float = 0
) -> FloatArray:
    """Returns the log probability of each row's target under the softmax of `x @ table.T + bias`.

    This is the last operation of a network. In training it immediately backpropagates the
    cross-entropy loss to its inputs, so that no scores are kept. `label_smoothing` affects only
    that gradient.
    """
    log_probs = np.empty(len(targets), np.float32)
    cached_table = table.with_cached_packing()
    for rows in _split_rows(len(targets), len(bias.data)):
        scores = tape.matmul(x.data[rows], cached_table, transpose=True)
        backward = None
        if tape.is_training:
            backward = _LossGradient(tape.loss_weight, label_smoothing, bias.gradient)
        log_probs[rows] = NeuralKernels.cross_entropy(scores, bias.data, targets[rows], backward)
        if tape.is_training:
            x.gradient[rows] += tape.matmul(scores, cached_table)
            table.add_product_gradient(tape.worker, scores, x.data[rows])
        # The next chunk reuses this buffer.
        del scores
    return log_probs


def predict_top_k(tape: Tape, x: Tensor, table: Tensor, bias: Tensor, k: int) -> TopPredictions:
    """Returns up to `k` words for each row, under the softmax of `x @ table.T + bias`."""
    chunks = [
        NeuralKernels.predict_top_k(tape.matmul(x.data[rows], table, transpose=True), bias.data, k)
        for rows in _split_rows(len(x.data), len(bias.data))
    ]
    shape = len(x.data), min(k, len(bias.data))
    return TopPredictions(
        np.concatenate([chunk["ids"] for chunk in chunks]).reshape(shape),
        np.concatenate([chunk["log_probs"] for chunk in chunks]).reshape(shape),
    )
