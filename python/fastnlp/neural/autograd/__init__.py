"""Reverse-mode automatic differentiation on NumPy arrays.

Every activation is a float32 matrix with one row per token. The sequences of a batch are
concatenated, without padding. An operation records its backward pass on a `Tape`, and the loops
between matrix products run in `_core.NeuralKernels`.
"""

from .batches import Batch, IdArray, get_sequence_indices, group_by_length
from .tape import Tape
from .tensor import FrozenParameter, Precision, Tensor, Weights, should_quantize
from .workers import Worker, WorkerGroup, process_in_batches

__all__ = [
    "Batch",
    "FrozenParameter",
    "IdArray",
    "Precision",
    "Tape",
    "Tensor",
    "Weights",
    "Worker",
    "WorkerGroup",
    "get_sequence_indices",
    "group_by_length",
    "process_in_batches",
    "should_quantize",
]
