"""The package's Python thread pool, and the limit on BLAS threads that goes with it.

Idle BLAS threads spin, so they would compete for the cores that the pool's threads use.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any


class _BlasThreadLimiter:
    """Limits BLAS for the entire process, from the first of overlapping calls to the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_call_count = 0

    @functools.cached_property
    def _controller(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    @contextlib.contextmanager
    def limit_threads(self, thread_count: int) -> Iterator[None]:
        with self._lock:
            if not self._active_call_count:
                self._limit = self._controller.limit(limits=thread_count)
            self._active_call_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._active_call_count -= 1
                if not self._active_call_count:
                    self._limit.restore_original_limits()


limit_blas_threads = _BlasThreadLimiter().limit_threads


class WorkerPool(contextlib.ExitStack):
    """Threads that belong to one call, for work that releases the GIL. Use it in a `with` block.

    Threads start on demand. On exit, the pool joins them and then lifts the BLAS limit.

    Args:
        thread_count: The maximum number of tasks that run at once.
        blas_thread_count: The limit on BLAS threads while the pool is open, or None for no limit.
    """

    def __init__(self, thread_count: int, blas_thread_count: int | None = 1) -> None:
        super().__init__()
        self._thread_count = thread_count
        if blas_thread_count is not None:
            self.enter_context(limit_blas_threads(blas_thread_count))

    @functools.cached_property
    def _executor(self) -> ThreadPoolExecutor:
        executor = ThreadPoolExecutor(self._thread_count)
        # Callbacks run in reverse order, so this one runs before the BLAS limit is lifted.
        return self.enter_context(executor)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Applies `function` to `items` on the pool's threads, and yields the results in order."""
        return self._executor.map(function, items)

    def run_concurrently[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Applies `function` to 1 to `thread_count` `items` at once, and returns the results.

        The first item runs on the calling thread, which can report progress and receive Ctrl-C.
        """
        futures = [self._executor.submit(function, item) for item in items[1:]]
        return [function(items[0]), *(future.result() for future in futures)]
