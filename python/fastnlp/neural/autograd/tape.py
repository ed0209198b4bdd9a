"""The record of one forward pass, from which the backward pass runs."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ..._internal.arrays import FloatArray
from .tensor import FrozenParameter, Tensor
from .workers import Worker


class Tape:
    """One pass through a network.

    Args:
        worker: The thread's buffers and matmul pool. None creates a worker that uses every core.
        loss_weight: The weight of each prediction's loss. With 0, the pass is inference: it
            records nothing and has no dropout.
        dropout: The dropout rate in training.
        seed: The seed of `rng`.
    """

    def __init__(
        self,
        worker: Worker | None = None,
        loss_weight: float = 0,
        dropout: float = 0,
        seed: Sequence[int] = (0,),
    ) -> None:
        self.worker = worker or Worker()
        self.allocate_array = self.worker.allocate_array
        self.loss_weight = loss_weight
        self.is_training = bool(loss_weight)
        self.dropout = dropout if self.is_training else 0
        self._seed = seed
        self._operations: list[tuple[Tensor, Callable[[FloatArray], None]]] = []

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """The generator of dropout masks and other random choices in this pass."""
        return np.random.default_rng(self._seed)

    def matmul(
        self, x: FloatArray, weight: Tensor, bias: FloatArray | None = None, transpose: bool = False
    ) -> FloatArray:
        """Returns `x` times `weight` or its transpose, plus `bias`. It records nothing."""
        self.worker.raise_if_cancelled()
        matrix = weight.data.T if transpose else weight.data
        result = self.allocate_array((len(x), matrix.shape[1]))
        if weight.is_quantized or isinstance(weight, FrozenParameter):
            packed = weight.pack_matrix(transpose)
            self.worker.matmul_pool.multiply(np.ascontiguousarray(x), packed, bias, result)
            return result
        np.matmul(x, matrix, out=result)
        return result if bias is None else np.add(result, bias, out=result)

    def record(self, data: FloatArray, backward: Callable[[FloatArray], None]) -> Tensor:
        """Wraps the result of an operation. `backward` gets its gradient, and may overwrite it."""
        result = Tensor(data)
        if self.is_training:
            self._operations.append((result, backward))
        return result

    def backward(self) -> None:
        """Backpropagates from the last operation, and releases each result after its turn."""
        while self._operations:
            result, backward = self._operations.pop()
            backward(result.gradient)
