"""Exact deduplication over the stored rows of a run.

Scoring stores a 104-bit hash in the step's label and score columns. The hashes are partitioned into
temporary files by their value, so that each partition can be sorted in memory.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .rows import (
    KEPT,
    VERDICT_COLUMN,
    RowChunk,
    RowStore,
    get_label_column,
    get_rejection_verdict,
    get_score_column,
)

_ENTRY_DTYPE = np.dtype([("high", "f8"), ("low", "f8"), ("shard", "u4"), ("record", "i8")])
#: The approximate number of records that are sorted at once.
_PARTITION_RECORDS = 1 << 21

type _Entries = NDArray[np.void]


def reject_duplicates(store: RowStore, step_index: int, temp_directory: Path) -> None:
    """Rejects all but the first of the kept records that have the same hash for a step.

    The step's score becomes the number of other copies of the record.
    """
    partition_count = -(-store.count_records() // _PARTITION_RECORDS)
    if not partition_count:
        return
    with tempfile.TemporaryDirectory(dir=temp_directory) as directory:
        partition_paths = [Path(directory, str(index)) for index in range(partition_count)]
        for chunk in store.iter_chunks("r+"):
            _append_to_partitions(_extract_hashes(chunk, step_index), partition_paths)
        for path in partition_paths:
            _mark_duplicates(np.fromfile(path, _ENTRY_DTYPE), store, step_index)


def _extract_hashes(chunk: RowChunk, step_index: int) -> _Entries:
    """Returns the hashes of the kept records, and replaces the hashes in the rows by scores.

    A kept record starts with the score 0. A record that is already rejected gets NaN.
    """
    labels = chunk.rows[:, get_label_column(step_index)]
    scores = chunk.rows[:, get_score_column(step_index)]
    (kept_indices,) = np.nonzero(chunk.rows[:, VERDICT_COLUMN] == KEPT)
    entries = np.empty(len(kept_indices), _ENTRY_DTYPE)
    entries["high"] = labels[kept_indices]
    entries["low"] = scores[kept_indices]
    entries["shard"] = chunk.shard_index
    entries["record"] = chunk.first_record + kept_indices
    was_hashed = ~np.isnan(labels)
    labels[was_hashed] = 0
    scores[was_hashed] = np.nan
    scores[kept_indices] = 0
    return entries


def _append_to_partitions(entries: _Entries, paths: Sequence[Path]) -> None:
    partitions = (entries["high"] % len(paths)).astype(np.intp)
    order = partitions.argsort(kind="stable")
    boundaries = partitions[order].searchsorted(np.arange(1, len(paths)))
    for path, partition in zip(paths, np.split(entries[order], boundaries), strict=True):
        with path.open("ab") as file:
            file.write(partition.tobytes())


def _mark_duplicates(entries: _Entries, store: RowStore, step_index: int) -> None:
    """`entries` are in corpus order, and include every copy of their records."""
    order = np.lexsort((entries["low"], entries["high"]))
    high, low = entries["high"][order], entries["low"][order]
    starts_group = np.ones(len(order), bool)
    starts_group[1:] = (high[1:] != high[:-1]) | (low[1:] != low[:-1])
    group_sizes = np.diff(np.flatnonzero(starts_group), append=len(order))
    copy_counts = np.empty(len(order))
    copy_counts[order] = np.repeat(group_sizes - 1, group_sizes)
    is_later_copy = np.empty(len(order), bool)
    is_later_copy[order] = ~starts_group
    (repeated,) = np.nonzero(copy_counts)
    shard_indices, starts = np.unique(entries["shard"][repeated], return_index=True)
    for shard_index, indices in zip(shard_indices, np.split(repeated, starts)[1:], strict=True):
        rows = store.map_shard(shard_index, "r+")
        records = entries["record"][indices]
        rows[records, get_score_column(step_index)] = copy_counts[indices]
        rows[records[is_later_copy[indices]], VERDICT_COLUMN] = get_rejection_verdict(step_index)
