"""Corpus files, and the options for reading them."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core
from ._internal.columns import KnownColumns, find_known_columns, select_column_name
from ._internal.job import Job
from ._internal.specs import ArrowSpec, FileSpec, ItemsSpec, SourceSpec
from ._internal.typing import CorpusFormat, ErrorPolicy, StrPath
from ._internal.validation import get_choices, validate_choice, validate_int
from .messages import Message, Parameter

if TYPE_CHECKING:
    from ._core._common import FileOptions

_SUFFIX_FORMATS: dict[str, CorpusFormat] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_PARQUET_BATCH_ROWS = 4096


class Corpus:
    r"""One or more files of records, uncompressed or compressed with gzip, bzip2, xz or zstd.

    The files are read each time that the corpus is used.

    Args:
        paths: A path, a glob, "-" for standard input, or several of these. They are read in order.
        field: The JSON field or table column that holds the text. An `int` is the zero-based index
            of a column in a table that has no header. None selects "text", or else a column with a
            conventional name such as "content".
        encoding: The character encoding. None means UTF-8. A byte-order mark overrides it.
        errors: How to handle an invalid record. "strict" raises `FormatError`, "replace" turns
            invalid bytes into U+FFFD, and "skip" omits the record. The last two emit a `Notice`
            with the number of affected records.
        format: "lines", "jsonl", "csv", "tsv", "parquet" or "documents". With "documents", each
            file is one record, and a classifier uses the name of its directory as the label. None
            selects the format from each file's extension; a file with any other extension is read
            as lines, or as JSONL if `field` is set.

    Attributes:
        paths: The files, with globs expanded.

    Raises:
        FileNotFoundError: A path does not exist and matches no file as a glob.
        IsADirectoryError: A path is a directory.
        ValueError: `paths` is empty, or an option is invalid.

    Examples:
        >>> import pathlib, tempfile
        >>> import fastnlp
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "posts.csv")
        ...     _ = path.write_text("id,title\n1,First post\n2,Second post\n")
        ...     list(fastnlp.Corpus(path, field="title"))
        ['First post', 'Second post']
    """

    def __init__(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        field: str | int | None = None,
        encoding: str | None = None,
        errors: ErrorPolicy = "strict",
        format: CorpusFormat | None = None,
    ) -> None:
        patterns = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        if not patterns:
            raise ValueError("a Corpus needs at least one file")
        self.paths = [path for pattern in patterns for path in _expand_glob(os.fspath(pattern))]
        self.field = (
            field if field is None or isinstance(field, str) else validate_int("field", field, 0)
        )
        self.encoding = encoding
        self.errors: ErrorPolicy = validate_choice("errors", errors, get_choices(ErrorPolicy))
        self.format: CorpusFormat | None = (
            None if format is None else validate_choice("format", format, get_choices(CorpusFormat))
        )

    def __repr__(self) -> str:
        """Shows the first path and the number of other paths."""
        suffix = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        return f"<Corpus of {str(self.paths[0])!r}{suffix}>"

    def __iter__(self) -> Iterator[str | list[str]]:
        """Yields each record as a text or a list of tokens. A skipped record is an empty text."""
        for batches in _core.Reader(self._source_specs(), Job(progress=False)):
            yield from batches.records()

    def _resolve_format(self, path: Path) -> CorpusFormat:
        name = Path(path.name.lower())
        suffix = (name.with_suffix("") if name.suffix in COMPRESSION_SUFFIXES else name).suffix
        fallback: CorpusFormat = "lines" if self.field is None else "jsonl"
        return self.format or _SUFFIX_FORMATS.get(suffix, fallback)

    def _resolve_field(self, path: Path) -> str | int:
        if self.field is not None:
            return self.field
        return select_column_name("text", self._find_known_columns(path), path)

    def _read_head(self, path: Path) -> str:
        """Returns the first lines of a regular file. A pipe gives "", as reading consumes it."""
        head = _core.read_head(path, self.encoding, Job(progress=False)) if path.is_file() else b""
        return head.decode(errors="replace")

    def _find_known_columns(self, path: Path) -> KnownColumns:
        format = self._resolve_format(path)
        if format not in ("jsonl", "csv", "tsv"):
            return {}
        return find_known_columns(self._read_head(path), format)

    def _make_file_options(self, format: str, field: str | int) -> FileOptions:
        return {"format": format, "field": field, "encoding": self.encoding, "errors": self.errors}

    def _source_specs(self) -> Iterator[SourceSpec]:
        """Yields the specs of all files. Each file is inspected only when it is reached."""
        for path in self.paths:
            yield from self._source_specs_for(path)

    def _source_specs_for(self, path: Path, format: str | None = None) -> Iterator[SourceSpec]:
        """Yields the specs of one file. `format` overrides the format that it would have."""
        format = format or self._resolve_format(path)
        if format == "documents":
            yield ItemsSpec([self._read_document(path)])
        elif format == "parquet":
            yield from _iter_parquet_specs(path, self._resolve_field(path), self.errors == "skip")
        else:
            field = "text" if format == "lines" else self._resolve_field(path)
            yield FileSpec(path, self._make_file_options(format, field))

    def _read_document(self, path: Path) -> str:
        """Returns the whole file as one text, with LF line ends."""
        reader = _core.Reader(self._source_specs_for(path, "lines"), Job(threads=1, progress=False))
        return "\n".join(str(line) for batches in reader for line in batches.records())


def _expand_glob(pattern: str) -> list[Path]:
    """Returns the sorted files that `pattern` matches. An existing path matches only itself."""
    # Unlike Path, os.path returns False for a name that is too long, as a text often is.
    if os.path.isdir(pattern):  # noqa: PTH112
        reason = Message(
            t"Is a directory; name its files, as in {str(Path(pattern, '*.txt'))!r}, "
            t"with {Parameter('format', 'documents')} if each is one text"
        )
        raise IsADirectoryError(errno.EISDIR, reason, pattern)
    if pattern == "-" or os.path.exists(pattern):  # noqa: PTH110
        return [Path(pattern)]
    matches = sorted(glob.glob(os.path.expanduser(pattern), recursive=True))  # noqa: PTH111, PTH207
    files = [path for path in map(Path, matches) if not path.is_dir()]
    if not files:
        raise FileNotFoundError(errno.ENOENT, "No such file, and no match as a glob", pattern)
    return files


@contextlib.contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """Opens a `pyarrow.parquet.ParquetFile`, and converts Arrow's errors to `FormatError`."""
    try:
        from pyarrow import ArrowException, parquet
    except ImportError as error:
        raise ImportError(f"{path}: reading Parquet needs fastnlp-rs[parquet]") from error
    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except ArrowException as error:
        raise _core.FormatError(f"{path}: {error}") from error


def find_parquet_column(
    path: Path, file: Any, field: str | int, parameter_name: str = "field"
) -> str:
    """Returns the name of the column that `field` selects by name, index or case-insensitive name.

    The error for a missing column advises the user to set `parameter_name`.
    """
    names: list[str] = file.schema_arrow.names
    matches = [name for index, name in enumerate(names) if field in (name, index)]
    matches += [name for name in names if name.lower() == str(field).lower()]
    if not matches:
        parameter = Parameter(parameter_name)
        raise _core.FormatError(
            Message(t"{path}: no column {field!r} among {names}; choose one with {parameter}")
        )
    return matches[0]


def _iter_parquet_specs(path: Path, field: str | int, skip_nulls: bool) -> Iterator[SourceSpec]:
    with open_parquet(path) as file:
        column_name = find_parquet_column(path, file, field)
        first_row = 0
        for batch in file.iter_batches(batch_size=_PARQUET_BATCH_ROWS, columns=[column_name]):
            yield ArrowSpec(batch.column(0), path, first_row, skip_nulls)
            first_row += batch.num_rows
