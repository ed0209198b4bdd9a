"""Map and reduce over the files of a corpus on an executor, such as that of a Dask cluster."""

from __future__ import annotations

import collections
import copy
import functools
import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _core
from ..corpus import Corpus
from ..messages import Message
from .job import Job, Notice, emit_notice
from .sources import as_corpus

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

#: The number of tasks that are submitted at once. It bounds the results that await merging.
_MAX_PENDING_TASKS = 256
#: The number of results that are merged at once.
_MERGE_FAN_IN = 8
#: Distinguishes this process from processes on other machines that have the same id.
_IMPORT_TOKEN = os.urandom(16).hex()


class _TaskResult(NamedTuple):
    value: Any
    #: The notices that the task emitted in a worker process.
    notices: list[Message]


def split_into_shards(source: Any) -> list[Corpus]:
    """Returns one corpus per file. Its path is absolute, so it is valid in any worker."""
    corpus = as_corpus(source)
    if corpus is None or not all(path.is_file() for path in corpus.paths):
        raise ValueError("this works shard by shard, so it needs files, not texts or a pipe")
    shards = []
    for path in corpus.paths:
        shard = copy.copy(corpus)
        shard.paths = [path.absolute()]
        shards.append(shard)
    return shards


@functools.lru_cache(maxsize=1)
def _unpickle_cached(pickled_function: bytes) -> Any:
    """Unpickles a function once per worker, however many tasks the worker runs."""
    return pickle.loads(pickled_function)


def _get_process_token() -> str:
    return f"{_IMPORT_TOKEN} {os.getpid()}"


def _run_task(pickled_function: bytes, task: Any, _nonce: bytes, caller_token: str) -> _TaskResult:
    """Runs on the executor: applies the function to `task`, and captures its notices."""
    if caller_token == _get_process_token():
        # This is a thread of the calling process, whose warnings reach the user directly.
        return _TaskResult(pickle.loads(pickled_function)(task), [])
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", Notice)
        value = _unpickle_cached(pickled_function)(task)
    notices = [warning.message for warning in caught_warnings if warning.category is Notice]
    return _TaskResult(value, [Message(t"{notice}") for notice in notices])


def map_shards[Result](
    executor: Executor, function: Callable[[Any], Result], tasks: Sequence[Any], job: Job
) -> Iterator[Result]:
    """Yields `function(task)` for each of `tasks`, in order, and re-emits the workers' notices.

    A memory-mapped model within `function` is sent to the workers as its path.
    """
    pickled_function = bytes(ForkingPickler.dumps(function))
    pending: collections.deque[Future[_TaskResult]] = collections.deque()
    try:
        for done_count in range(len(tasks)):
            for task in tasks[done_count + len(pending) : done_count + _MAX_PENDING_TASKS]:
                # Without a nonce, Dask would return the cached result of an identical call.
                nonce = os.urandom(16)
                pending.append(
                    executor.submit(_run_task, pickled_function, task, nonce, _get_process_token())
                )
            job.report("working", "shards", done_count, len(tasks))
            result = pending.popleft().result()
            for notice in result.notices:
                emit_notice(notice)
            yield result.value
    finally:
        job.close()
        for future in pending:
            future.cancel()


def _count_unless_empty[Result](count: Callable[[Any], Result], shard: Any) -> Result | None:
    try:
        return count(shard)
    except _core.EmptyError:
        return None


def map_reduce_shards[Result](
    executor: Executor,
    count: Callable[[Any], Result],
    shards: Sequence[Any],
    merge: Callable[[Iterable[Result]], Result],
    job: Job,
) -> Result:
    """Applies `count` to each shard and merges the results in order. Empty shards are skipped.

    Results are merged in a tree, so that few are in memory and each is merged only a few times.
    """
    levels: list[list[Result]] = [[]]
    for part in map_shards(executor, functools.partial(_count_unless_empty, count), shards, job):
        if part is not None:
            levels[0].append(part)
        for height, level in enumerate(levels):
            if len(level) == _MERGE_FAN_IN:
                if height + 1 == len(levels):
                    levels.append([])
                levels[height + 1].append(merge(level))
                level.clear()
    parts = [part for level in reversed(levels) for part in level]
    if not parts:
        raise ValueError("the corpus is empty: no shard has anything to train on")
    return merge(parts)
