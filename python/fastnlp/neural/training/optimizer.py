"""AdamW and SGD. All weights are in one flat array, of which each worker updates a partition."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._core import NeuralKernels
from ..._internal.arrays import FloatArray
from ..autograd import Tensor, Worker, WorkerGroup
from .options import Hyperparameters

#: The number of values that stay in the cache between summing and squaring.
_CHUNK_SIZE = 1 << 18


class AdamStep(NamedTuple):
    """The hyperparameters of one AdamW update. `step` counts from 1."""

    learning_rate: float
    weight_decay: float
    gradient_scale: float
    step: int


class Optimizer:
    """The weights, their gradients and Adam's moments.

    Attributes:
        arrays: The flat arrays, by their names in a checkpoint: "weights", the moments "means" and
            "squares", and after the first validation "best".
        worker_weights: For each worker, views of the shared weights with its own gradients.
    """

    def __init__(
        self, initial_weights: Mapping[str, FloatArray], group: WorkerGroup, is_quantized: bool
    ) -> None:
        # Matrices come first, because only they have weight decay.
        names = sorted(initial_weights, key=lambda name: initial_weights[name].ndim == 1)
        self._decayed_size = sum(array.size for array in initial_weights.values() if array.ndim > 1)
        flat_weights = np.concatenate([initial_weights[name].ravel() for name in names])
        self.arrays = {
            "weights": flat_weights,
            "means": np.zeros(len(flat_weights), np.float32),
            "squares": np.zeros(len(flat_weights), np.float32),
        }
        self._group = group
        self._gradients = [np.empty_like(flat_weights) for _ in group.workers]
        self.worker_weights: list[dict[str, Tensor]] = [{} for _ in group.workers]
        offset = 0
        for name in names:
            shape = initial_weights[name].shape
            span = slice(offset, offset + initial_weights[name].size)
            offset = span.stop
            for weights, gradient in zip(self.worker_weights, self._gradients, strict=True):
                weights[name] = Tensor(
                    flat_weights[span].reshape(shape), gradient[span].reshape(shape), is_quantized
                )

    def reduce_gradients(self) -> float:
        """Adds all workers' gradients to the first worker's, and returns the sum's L2 norm."""

        def reduce_partition(worker: Worker) -> float:
            start, end = self._get_partition(worker)
            squared_norm = 0.0
            for offset in range(start, end, _CHUNK_SIZE):
                chunk = slice(offset, min(offset + _CHUNK_SIZE, end))
                total, *addends = (gradient[chunk] for gradient in self._gradients)
                with np.errstate(all="ignore"):
                    for addend in addends:
                        total += addend
                    squared_norm += float(total.dot(total))
            return squared_norm

        return math.sqrt(sum(self._group.run_on_workers(reduce_partition)))

    def update_weights(
        self, options: Hyperparameters, learning_rate: float, gradient_scale: float, step: int
    ) -> None:
        """Applies one step with `gradient_scale` times the reduced gradient."""

        def update_span(span: slice, decay: float) -> None:
            gradient = self._gradients[0][span]
            weights = self.arrays["weights"][span]
            if not len(gradient):
                return
            if options.optimizer == "adamw":
                adam_step = AdamStep(learning_rate, decay, gradient_scale, step)
                moments = self.arrays["means"][span], self.arrays["squares"][span]
                NeuralKernels.adam(adam_step, gradient, weights, *moments)
            else:
                with np.errstate(all="ignore"):
                    weights -= learning_rate * (gradient_scale * gradient + decay * weights)

        def update_partition(worker: Worker) -> None:
            start, end = self._get_partition(worker)
            decayed_end = min(max(self._decayed_size, start), end)
            update_span(slice(start, decayed_end), options.weight_decay)
            update_span(slice(decayed_end, end), 0)

        self._group.run_on_workers(update_partition)

    def _get_partition(self, worker: Worker) -> tuple[int, int]:
        size = len(self._gradients[0])
        worker_count = len(self._gradients)
        return size * worker.index // worker_count, size * (worker.index + 1) // worker_count
