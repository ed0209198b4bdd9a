"""Writes the token ids of a corpus as NumPy shards."""

import functools
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._internal.atomic_write import create_directory_atomically
from .._internal.distributed import map_shards, split_into_shards
from .._internal.job import Job
from .._internal.sources import Source, resolve_corpus
from .._internal.specs import SourceSpec
from ..ragged import Ragged

#: A picklable function that encodes sources, and passes each batch of ids to a callback.
type StreamEncoder = Callable[[Iterable[SourceSpec], Callable[[Ragged[np.uint32]], object]], None]


class ShardLayout(NamedTuple):
    """How records are stored in shards.

    Attributes:
        vocab_size: The exclusive upper bound of the ids, which determines their dtype.
        max_tokens: The maximum number of ids in a shard that has more than one record.
        separator_id: The id that is appended to each record, or None.
    """

    vocab_size: int
    max_tokens: int
    separator_id: int | None


class ShardWriter:
    """Writes `00000.ids.npy`, `00000.offsets.npy` and so on. A record never spans two shards."""

    def __init__(self, directory: Path, layout: ShardLayout) -> None:
        self._directory = directory
        self._layout = layout
        self._dtype = np.uint16 if layout.vocab_size <= 2**16 else np.uint32
        self._pending_ids: list[NDArray[np.integer]] = []
        self._pending_lengths: list[NDArray[np.int64]] = []
        self._pending_token_count = 0
        #: The path of each written shard, without its suffixes.
        self.shard_stems: list[Path] = []

    def write_rows(self, rows: Ragged[np.uint32]) -> None:
        """Buffers `rows`, and writes each shard that becomes full."""
        if (separator_id := self._layout.separator_id) is not None:
            values = np.insert(rows.values, rows.offsets[1:], separator_id)
            rows = Ragged.from_lengths(values, rows.lengths + 1)
        while len(rows):
            capacity = self._layout.max_tokens - self._pending_token_count
            row_count = int(np.searchsorted(rows.offsets[1:], capacity, "right"))
            # An empty shard accepts one record of any length.
            row_count = max(row_count, self._pending_token_count == 0)
            accepted_rows, rows = rows[:row_count], rows[row_count:]
            self._pending_ids.append(accepted_rows.values.astype(self._dtype))
            self._pending_lengths.append(accepted_rows.lengths)
            self._pending_token_count += len(accepted_rows.values)
            if len(rows):
                self.flush()

    def flush(self) -> None:
        """Writes the buffered rows as one shard."""
        if not self._pending_ids:
            return
        shard = Ragged.from_lengths(
            np.concatenate(self._pending_ids), np.concatenate(self._pending_lengths)
        )
        stem = self._directory / f"{len(self.shard_stems):05}"
        np.save(stem.with_suffix(".ids.npy"), shard.values)
        np.save(stem.with_suffix(".offsets.npy"), shard.offsets)
        self.shard_stems.append(stem)
        self._pending_ids = []
        self._pending_lengths = []
        self._pending_token_count = 0


def _write_task_shards(
    encode: StreamEncoder, parent_directory: Path, layout: ShardLayout, source: Source
) -> list[Path]:
    """Encodes `source`, and returns the stems of its shards.

    Each call writes to a new subdirectory of `parent_directory`, because a cluster may run a task
    twice.
    """
    writer = ShardWriter(Path(tempfile.mkdtemp(dir=parent_directory)), layout)
    encode(resolve_corpus(source), writer.write_rows)
    writer.flush()
    return writer.shard_stems


def write_shards(
    encode: StreamEncoder,
    source: Source,
    output_directory: Path,
    layout: ShardLayout,
    executor: Executor | None,
) -> list[Path]:
    """Atomically creates `output_directory` with the shards of `source`, and lists its id files."""
    with create_directory_atomically(output_directory) as temp_directory:
        run_task = functools.partial(_write_task_shards, encode, temp_directory.parent, layout)
        task_results = (
            map_shards(executor, run_task, split_into_shards(source), Job())
            if executor
            else [run_task(source)]
        )
        stems = [stem for task_stems in task_results for stem in task_stems]
        for index, stem in enumerate(stems):
            for suffix in (".ids.npy", ".offsets.npy"):
                stem.with_suffix(suffix).replace(temp_directory / f"{index:05}{suffix}")
    return [output_directory / f"{index:05}.ids.npy" for index in range(len(stems))]
