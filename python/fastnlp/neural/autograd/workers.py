"""Data parallelism: each worker thread runs the entire network on its own sequences.

BLAS threads would parallelize only the large products, and be idle between them. During a call,
BLAS is therefore limited to the cores per worker, which is usually one.
"""

import concurrent.futures
import contextlib
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ... import _core
from ..._internal.arrays import FloatArray, Int64Array
from ..._internal.job import Job
from ..._internal.threads import WorkerPool
from .batches import group_by_length

#: With fewer tokens, a worker would spend most of its time reading weights.
_MIN_TOKENS_PER_WORKER = 96
#: Smaller arrays are allocated by NumPy.
_MIN_POOLED_SIZE = 1 << 15


@dataclass
class Worker:
    """The resources of one thread. The worker with `index` 0 is the calling thread."""

    index: int = 0
    #: The threads that this worker's products with packed weights may use.
    matmul_pool: _core.MatmulThreadPool = field(
        default_factory=lambda: _core.MatmulThreadPool(_core.get_thread_count(Job()))
    )
    is_cancelled: bool = False
    #: The buffers that no array is using, by capacity.
    _free_buffers: dict[int, list[FloatArray]] = field(default_factory=dict)

    def allocate_array(self, shape: tuple[int, ...]) -> FloatArray:
        """Returns an uninitialized array, whose buffer is reused once no view of it is left.

        New memory costs a page fault per thousand values, which is a tenth of a training step.
        """
        size = math.prod(shape)
        if size < _MIN_POOLED_SIZE:
            return np.empty(shape, np.float32)
        capacity = 1 << (size - 1).bit_length()
        free_buffers = self._free_buffers.setdefault(capacity, [])
        buffer = free_buffers.pop() if free_buffers else np.empty(capacity, np.float32)
        array = np.frombuffer(buffer.data, np.float32, size)
        weakref.finalize(array, free_buffers.append, buffer)
        return array.reshape(shape)

    def raise_if_cancelled(self) -> None:
        """Raises `CancelledError` if the calling thread has left the `WorkerGroup`."""
        if self.is_cancelled:
            raise concurrent.futures.CancelledError


class WorkerGroup(contextlib.ExitStack):
    """As many workers as `token_count` tokens at a time keep busy, up to `max_workers`."""

    def __init__(self, job: Job, token_count: int, max_workers: int) -> None:
        super().__init__()
        thread_count = _core.get_thread_count(job)
        worker_count = max(1, min(thread_count, token_count // _MIN_TOKENS_PER_WORKER, max_workers))
        threads_per_worker = thread_count // worker_count
        self.workers = [
            Worker(index, _core.MatmulThreadPool(threads_per_worker))
            for index in range(worker_count)
        ]
        blas_thread_count = threads_per_worker if worker_count > 1 or job.threads else None
        self._pool = self.enter_context(WorkerPool(worker_count, blas_thread_count))
        # This runs before the pool joins its threads.
        self.callback(self._cancel_workers)

    def run_on_workers[Result](self, function: Callable[[Worker], Result]) -> list[Result]:
        """Calls `function` for every worker concurrently, and returns the results in order."""
        return self._pool.run_concurrently(function, self.workers)

    def _cancel_workers(self) -> None:
        for worker in self.workers:
            worker.is_cancelled = True


def process_in_batches(
    job: Job,
    lengths: Int64Array,
    process_batch: Callable[[Worker, Int64Array], object],
    batch_tokens: int = 1024,
) -> None:
    """Calls `process_batch` in parallel, with the indices of sequences of similar `lengths`."""
    token_count = int(lengths.sum())
    # Appending to a list is thread-safe, unlike `+=` on a count.
    completed_sizes: list[int] = []

    def drain_queue(worker: Worker) -> None:
        for batch in queue:
            process_batch(worker, batch)
            completed_sizes.append(len(batch))
            if worker.index == 0:
                job.report("running", "sequences", sum(completed_sizes), len(lengths))

    with WorkerGroup(job, token_count, len(lengths)) as group:
        # The batch count is a multiple of the worker count, which balances the load.
        worker_count = len(group.workers)
        batch_count = worker_count * -(-token_count // (batch_tokens * worker_count))
        queue = iter(group_by_length(lengths, -(-token_count // max(batch_count, 1)) or 1))
        group.run_on_workers(drain_queue)
