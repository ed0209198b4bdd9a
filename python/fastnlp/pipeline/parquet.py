"""Filters one Parquet shard. The new fields become columns."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._internal.sources import as_text
from ..corpus import find_parquet_column, open_parquet
from ..messages import Message, Parameter
from .rows import KEPT, VERDICT_COLUMN, Rows
from .specs import OutputPaths

_BATCH_ROWS = 4096


def _is_text(value: object) -> bool:
    """Returns whether `value` is a string or a list of tokens."""
    return all(isinstance(item, str) for item in (value if isinstance(value, list) else [value]))


def _iter_batches(path: Path, fields: Sequence[str | int]) -> Iterator[tuple[Any, list[list[str]]]]:
    """Yields Arrow batches, with the texts of each record. A malformed record has no texts."""
    with open_parquet(path) as file:
        names = [find_parquet_column(path, file, field) for field in fields]
        for batch in file.iter_batches(_BATCH_ROWS):
            records = zip(*(batch[name].to_pylist() for name in names), strict=True)
            texts = [
                [*map(as_text, values)] if all(map(_is_text, values)) else [] for values in records
            ]
            yield batch, texts


def filter_parquet(
    path: Path,
    fields: Sequence[str | int],
    get_rows: Callable[[list[list[str]]], Rows],
    make_columns: Callable[[Rows], dict[str, Any]],
    output_paths: OutputPaths,
) -> None:
    """Writes the records of `path` to the `kept` and `rejected` files of `output_paths`.

    Args:
        path: The Parquet file.
        fields: The columns that the steps read.
        get_rows: Returns the rows of the next records, given their texts.
        make_columns: Converts rows to the new columns, of which the last is "reason".
        output_paths: If it has no `kept` file, the records are only passed to `get_rows`.
    """
    import pyarrow as pa
    from pyarrow import parquet

    with open_parquet(path) as file:
        input_schema = file.schema_arrow
    *new_fields, reason_field = (
        pa.field(name, pa.string() if column.dtype == object else pa.float64())
        for name, column in make_columns(get_rows([])).items()
    )
    if conflicts := {field.name for field in new_fields} & set(input_schema.names):
        raise ValueError(
            Message(
                t"the records have a field {min(conflicts)!r} already; "
                t"give the step another {Parameter('name')}"
            )
        )
    while reason_field.name in input_schema.names:
        reason_field = reason_field.with_name(f"rejection_{reason_field.name}")
    if output_paths.kept is None:
        for _, texts in _iter_batches(path, fields):
            get_rows(texts)
        return
    kept_schema = pa.schema([*input_schema, *new_fields], input_schema.metadata)
    rejected_schema = kept_schema.append(reason_field)
    with contextlib.ExitStack() as stack:
        kept_writer = stack.enter_context(
            parquet.ParquetWriter(output_paths.kept, kept_schema, compression="zstd")
        )
        rejected_writer = stack.enter_context(
            parquet.ParquetWriter(output_paths.rejected, rejected_schema, compression="zstd")
        )
        for batch, texts in _iter_batches(path, fields):
            rows = get_rows(texts)
            new_columns = zip(make_columns(rows).values(), [*new_fields, reason_field], strict=True)
            arrays = [
                *batch.columns,
                *(pa.array(column, field.type, from_pandas=True) for column, field in new_columns),
            ]
            is_kept = rows[:, VERDICT_COLUMN] == KEPT
            kept_writer.write(pa.record_batch(arrays[:-1], schema=kept_schema).filter(is_kept))
            rejected_writer.write(pa.record_batch(arrays, schema=rejected_schema).filter(~is_kept))
