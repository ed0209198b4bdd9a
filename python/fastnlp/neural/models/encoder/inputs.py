"""Splits records into the windows that an encoder reads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .... import _core
from ...._internal.arrays import Int64Array
from ...._internal.job import Job
from ...._internal.specs import FileSpec, SourceSpec
from ....ragged import Ragged, arange_rows, concatenate_ranges, gather_rows
from ...autograd import Batch, get_sequence_indices

#: A text, its tokens, or a pair of texts.
type Record = str | Sequence[str]


@dataclass(frozen=True)
class EncoderInputs:
    """The windows of some records."""

    #: The token ids. Each window starts and ends with the boundary tokens of its record.
    windows: Ragged[np.uint32]
    #: The record of each window.
    record_indices: Int64Array
    #: For each token of each record, boundary tokens included, the offset in `windows.values` of
    #: the copy that represents it. Its other copies are only context.
    token_offsets: Ragged[np.int64]
    #: For pairs, the position in each window at which the second text starts.
    second_starts: Int64Array | None = None
    #: If the ids number only the words of these records, the bytes of each word.
    word_bytes: Ragged[np.uint32] | None = None

    @classmethod
    def from_rows(cls, rows: Ragged[np.uint32], max_length: int, margin: int = 0) -> EncoderInputs:
        """Splits each row of more than `max_length` tokens into equal parts.

        Each part gets up to `margin` more tokens of context on either side.
        """
        sizes = rows.lengths - 2
        capacity = max_length - 2
        if sizes.max(initial=0) <= capacity:
            return cls(
                rows, np.arange(len(rows)), Ragged(np.arange(len(rows.values)), rows.offsets)
            )
        window_counts = np.where(sizes <= capacity, 1, -(-sizes // (capacity - 2 * margin)))
        record_indices = get_sequence_indices(window_counts)

        # These arrays have one value per window. Positions exclude the boundary tokens.
        part_index = arange_rows(window_counts)
        part_count = window_counts[record_indices]
        record_size = sizes[record_indices]
        record_offset = rows.offsets[record_indices]
        part_start = record_size * part_index // part_count
        part_end = record_size * (part_index + 1) // part_count
        context_start = (part_start - margin).clip(0)
        lengths = np.minimum(part_end + margin, record_size) - context_start + 2

        # `origins` has the offset in `rows.values` of each token of each window.
        origins = Ragged.from_lengths(
            concatenate_ranges(record_offset + context_start, lengths), lengths
        )
        origins.values[origins.offsets[:-1]] = record_offset
        origins.values[origins.offsets[1:] - 1] = record_offset + record_size + 1
        is_first = part_index == 0
        is_last = part_index == part_count - 1
        token_offsets = concatenate_ranges(
            origins.offsets[:-1] + 1 + part_start - context_start - is_first,
            part_end - part_start + is_first + is_last,
        )
        windows = Ragged(rows.values[origins.values], origins.offsets)
        return cls(windows, record_indices, Ragged(token_offsets, rows.offsets))

    def get_batch(self, window_indices: Int64Array) -> Batch:
        """Returns the windows at `window_indices`."""
        return Batch.from_rows(self.windows, window_indices)

    def make_output_map(self, token_offsets: Int64Array) -> Ragged[np.int64]:
        """Returns, for each token of each window, its index in `token_offsets`, or -1."""
        output_indices = np.full(len(self.windows.values), -1)
        output_indices[token_offsets] = np.arange(len(token_offsets))
        return Ragged(output_indices, self.windows.offsets)


def select_outputs(
    output_map: Ragged[np.int64], window_indices: Int64Array
) -> tuple[Int64Array, Int64Array]:
    """Returns the rows of a batch of windows that have an output, and the outputs' indices."""
    output_indices = gather_rows(output_map, window_indices)[0]
    return np.flatnonzero(output_indices >= 0), output_indices[output_indices >= 0]


def iter_labeled_batches(
    sources: Iterable[SourceSpec], pairs: bool | str, job: Job
) -> Iterator[tuple[list[Record], list[str | None]]]:
    """Yields batches of records with the labels in their file. A skipped record's label is None.

    If `pairs` names a column, each record of a table has that column as its second text.
    """
    for source in sources:
        second_texts = None
        if (
            isinstance(pairs, str)
            and isinstance(source, FileSpec)
            and source.options["format"] != "lines"
        ):
            if str(source.path) == "-":
                raise ValueError("pairs in two columns need a file, not standard input")
            second_source = FileSpec(source.path, {**source.options, "field": pairs})
            second_texts = (
                text for batches in _core.Reader([second_source], job) for text in batches.records()
            )
        for batches in _core.Reader([source], job):
            records: list[Any] = batches.records()
            if second_texts:
                records = list(zip(records, second_texts, strict=False))
            yield records, batches.labels()
