"""The stored rows of a run: one file per shard, with one row of float64 per record.

A row has the record's verdict, then a label and a score for each step. Rows are read through memory
maps, a chunk at a time, so passes over them take constant memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Rows = NDArray[np.float64]

VERDICT_COLUMN = 0
#: Any other verdict is that of `get_rejection_verdict`.
KEPT, MALFORMED = 0, -1
#: DSIR seeds its noise per chunk, so this size affects which records it selects.
_CHUNK_ROWS = 1 << 18


def get_row_length(step_count: int) -> int:
    """Returns the number of columns in a row."""
    return 1 + 2 * step_count


def get_label_column(step_index: int) -> int:
    """Returns the column of a step's label."""
    return 1 + 2 * step_index


def get_score_column(step_index: int) -> int:
    """Returns the column of a step's score."""
    return 2 + 2 * step_index


def get_rejection_verdict(step_index: int) -> int:
    """Returns the verdict of a record that a step rejected."""
    return step_index + 1


def map_rows(path: Path, step_count: int, mode: Literal["r", "r+"] = "r") -> Rows:
    """Memory-maps one file of rows."""
    values = np.memmap(path, np.float64, mode) if path.stat().st_size else np.empty(0)
    return values.reshape(-1, get_row_length(step_count))


class RowChunk(NamedTuple):
    """Consecutive rows of one shard."""

    shard_index: int
    first_record: int
    rows: Rows


@dataclass(frozen=True)
class RowStore:
    """The row files of all shards, in corpus order."""

    paths: Sequence[Path]
    step_count: int

    def map_shard(self, shard_index: int, mode: Literal["r", "r+"] = "r") -> Rows:
        """Memory-maps the rows of one shard."""
        return map_rows(self.paths[shard_index], self.step_count, mode)

    def count_records(self) -> int:
        """Returns the number of rows in all shards."""
        return sum(len(self.map_shard(index)) for index in range(len(self.paths)))

    def iter_chunks(self, mode: Literal["r", "r+"] = "r") -> Iterator[RowChunk]:
        """Yields all rows. Each chunk has a separate map, so that its pages are released."""
        for shard_index in range(len(self.paths)):
            for start in range(0, len(self.map_shard(shard_index)), _CHUNK_ROWS):
                rows = self.map_shard(shard_index, mode)[start : start + _CHUNK_ROWS]
                yield RowChunk(shard_index, start, rows)
