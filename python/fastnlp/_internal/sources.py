"""Conversion of the sources that users pass to the `SourceSpec`s that the core reads."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from .. import _core
from ..corpus import Corpus
from ..messages import Message
from .job import Job
from .specs import ArrowSpec, CsrArrays, ItemsSpec, SourceSpec

#: The largest magnitude of a matrix entry. Its square still fits in a float32.
_MAX_MATRIX_VALUE = 1e15


class ArrowColumn(Protocol):
    """A column that implements the Arrow PyCapsule interface, as in pyarrow, polars and pandas."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        """Exports the column as a stream of arrays."""


#: Any source except a `str`, whose meaning depends on the method.
type Texts = (
    os.PathLike[str] | Corpus | Iterable[str | Sequence[str] | os.PathLike[str]] | ArrowColumn
)
type Source = str | Texts


def as_corpus(source: Any, **options: Any) -> Corpus | None:
    """Returns `source` as a `Corpus` if it names files, and otherwise None.

    A `str` is a path. `options` apply only if a new `Corpus` is created.
    """
    first_item = source[0] if isinstance(source, list | tuple) and source else source
    if not isinstance(source, str) and not isinstance(first_item, os.PathLike):
        return source if isinstance(source, Corpus) else None
    try:
        return Corpus(source, **options)
    except FileNotFoundError as error:
        if not isinstance(source, str):
            raise
        reason = Message(t"{error.strerror} (a str is a path here; put texts in a list)")
        raise FileNotFoundError(error.errno, reason, source[:200]) from None


def is_arrow(source: object) -> bool:
    """Returns whether `source` is read through the Arrow PyCapsule interface."""
    if type(source).__module__.partition(".")[0] == "pandas":
        # Other pandas columns already hold Python objects, and converting them would need pyarrow.
        storage = getattr(getattr(source, "dtype", None), "storage", None)
        if storage != "pyarrow" or "pyarrow" not in sys.modules:
            return False
    return hasattr(source, "__arrow_c_stream__") or hasattr(source, "__arrow_c_array__")


def resolve_texts(source: Source) -> Iterable[SourceSpec]:
    """Resolves the source of a per-text method, in which a `str` is one text."""
    if isinstance(source, str):
        return [ItemsSpec([source])]
    if corpus := as_corpus(source):
        return corpus._source_specs()
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        raise TypeError(f"a {type(source).__name__} is not a source; pass its column of texts")
    if is_arrow(source):
        return [ArrowSpec(source, "the column")]
    if isinstance(source, io.TextIOBase):
        return [ItemsSpec(line.removesuffix("\n").removesuffix("\r") for line in source)]
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise TypeError(
            f"a {type(source).__name__} is not a source; pass a path, a Corpus, an iterable of "
            "texts or token lists, or a column of strings"
        )
    return [ItemsSpec(source)]


def resolve_corpus(source: Source) -> Iterable[SourceSpec]:
    """Resolves the source of a method over a corpus, in which a `str` is a path."""
    return resolve_texts(as_corpus(source) or source)


def _is_file_name(item: object) -> bool:
    # Unlike `Path.is_file`, this is False for a name that is too long, as a text often is.
    return isinstance(item, str) and os.path.isfile(item)  # noqa: PTH113


def resolve_training_corpus(source: Source) -> Iterable[SourceSpec]:
    """Does what `resolve_corpus` does, but rejects a list of `str` that are all file names."""
    if isinstance(source, list | tuple) and source and all(map(_is_file_name, source)):
        raise ValueError(
            "a list of str is a list of texts, but these all name files; "
            "to read the files, pass Corpus([...]) or Path objects"
        )
    return resolve_corpus(source)


def as_text(record: str | Sequence[str]) -> str:
    """Returns a text unchanged, and joins a list of tokens with spaces."""
    return record if isinstance(record, str) else " ".join(record)


def iter_text_batches(specs: Iterable[SourceSpec], job: Job) -> Iterator[list[str]]:
    """Yields the records as texts, in lists of a few megabytes."""
    return ([*map(as_text, batches.records())] for batches in _core.Reader(specs, job))


def read_texts(specs: Iterable[SourceSpec], job: Job) -> list[str]:
    """Returns every record as a text. A skipped record is an empty text."""
    return [text for texts in iter_text_batches(specs, job) for text in texts]


def read_records(specs: Iterable[SourceSpec], job: Job) -> list[str | list[str]]:
    """Returns every record that was not skipped."""
    return [
        record
        for batches in _core.Reader(specs, job)
        for record, label in zip(batches.records(), batches.labels(), strict=True)
        if label is not None
    ]


def _is_numeric_matrix(source: Any) -> bool:
    """Returns whether `source` is a two-dimensional numeric array, and not a data frame."""
    return (
        getattr(source, "ndim", 1) == 2
        and not hasattr(source, "columns")
        and source.dtype.kind in "biuf"
    )


def as_csr_arrays(source: Any) -> CsrArrays | None:
    """Converts a sparse or dense numeric matrix to CSR. Returns None for any other source."""
    is_sparse = hasattr(source, "tocsr") or type(source).__name__ == "SparseMatrix"
    if not is_sparse and not _is_numeric_matrix(source):
        return None
    import numpy as np

    if hasattr(source, "tocsr"):
        source = source.tocsr()
        if not source.has_canonical_format:
            source = source.copy()
            source.sum_duplicates()
    if is_sparse:
        offsets, columns, values = source.indptr, source.indices, source.data
    else:
        dense = np.asarray(source)
        rows, columns = np.nonzero(dense)
        offsets = rows.searchsorted(np.arange(len(dense) + 1))
        values = dense[rows, columns]
    if not (abs(values.astype(float)) <= _MAX_MATRIX_VALUE).all():
        raise ValueError("the matrix has values that are NaN or beyond 1e15")
    return CsrArrays(
        offsets=np.ascontiguousarray(offsets, np.uint64),
        columns=np.ascontiguousarray(columns, np.uint32),
        values=np.ascontiguousarray(values, np.float32),
        column_count=source.shape[1],
    )
