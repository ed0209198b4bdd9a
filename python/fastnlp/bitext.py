"""Parallel text: the `Bitext` class, and the conversion of its other forms for the core."""

from __future__ import annotations

import copy
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import _core
from ._internal.distributed import split_into_shards
from ._internal.job import Job
from ._internal.sources import Source, as_corpus, as_text, resolve_texts
from ._internal.specs import ItemsSpec, SourceSpec
from ._internal.validation import validate_choice, validate_int
from .corpus import Corpus
from .messages import Message, Parameter

if TYPE_CHECKING:
    from ._core._align import BitextLayout

#: A text, or its tokens.
type Sentence = str | Sequence[str]
type _SourceResolver = Callable[[Source], Iterable[SourceSpec]]

_COLUMNS = Parameter("columns")


class BitextSpec(NamedTuple):
    """A bitext in the form that the extension module opens.

    Attributes:
        layout: How the inputs store sentence pairs.
        inputs: Each input's name in error messages, and its source specifications.
    """

    layout: BitextLayout
    inputs: list[tuple[str, Iterable[SourceSpec]]]


class Bitext:
    """Sentence pairs, from two parallel sources or from one source whose lines have both sides.

    Args:
        source: A path, a `Corpus` or an iterable of texts. Without `target`, each line has the two
            sides separated by `|||` or by a tab.
        target: The translations, one for each record of `source`.
        columns: The source and the target field of a table, of JSONL, or of lines with more than
            two fields. They are names, or zero-based indices if there is no header.
        encoding: The encoding of files that are passed as paths. None means UTF-8.
        errors: How to treat malformed input, as for `Corpus`. With "skip", a malformed line
            becomes an empty pair, which has no links.

    Attributes:
        paths: The files that the bitext reads.

    Raises:
        ValueError: The options conflict, or a table is passed without `columns`.

    Examples:
        >>> import fastnlp
        >>> fastnlp.Bitext(["the house", "a book"], ["das haus", "ein buch"])
        <Bitext of texts and their translations>
    """

    def __init__(
        self,
        source: Source,
        target: Source | None = None,
        *,
        columns: Sequence[int | str] | None = None,
        encoding: str | None = None,
        errors: Literal["strict", "replace", "skip"] = "strict",
    ) -> None:
        if columns is not None and (
            target is not None or isinstance(columns, str) or len(columns) != 2
        ):
            raise ValueError(
                Message(t"{_COLUMNS} must be two fields of a single source; it is {columns!r}")
            )
        inputs = [side for side in (source, target) if side is not None]
        read_options: dict[str, Any] = {"encoding": encoding, "errors": errors}
        self._sides: list[Any] = [
            as_corpus(side, format="lines", **read_options) or side for side in inputs
        ]
        if encoding is not None and all(map(operator.is_, self._sides, inputs, strict=True)):
            raise ValueError(
                Message(t"{Parameter('encoding')} applies to paths; a Corpus has its own encoding")
            )
        if target is None and isinstance(corpus := self._sides[0], Corpus):
            if corpus is not source:
                # A path is read as lines, unless its name indicates a format with fields.
                corpus = copy.copy(corpus)
                corpus.format = None
            has_fields = corpus._resolve_format(corpus.paths[0]) in ("csv", "jsonl", "parquet")
            has_column_names = any(isinstance(column, str) for column in columns or ())
            if corpus.field is None and (has_column_names or has_fields):
                self._sides = _select_columns(corpus, columns)
                columns = None
        self.paths = [
            path for side in self._sides if isinstance(side, Corpus) for path in side.paths
        ]
        if list(map(str, self.paths)).count("-") > 1:
            raise ValueError("only one side can be standard input")
        self._columns = (
            [validate_int("a column", column, 0) for column in columns] if columns else None
        )
        self._skip = validate_choice("errors", errors, ("strict", "replace", "skip")) == "skip"

    def __repr__(self) -> str:
        """Returns the names of the inputs."""
        names = map(_describe_side, self._sides, ("texts", "their translations"), strict=False)
        return f"<Bitext of {' and '.join(names)}>"

    def _to_spec(self, resolve_source: _SourceResolver) -> BitextSpec:
        if len(self._sides) == 2:
            names = map(_describe_side, self._sides, ("the source", "the target"), strict=True)
            inputs = zip(names, map(resolve_source, self._sides), strict=True)
            return BitextSpec("parallel", list(inputs))
        (lines,) = self._sides
        skip_errors = self._skip or (isinstance(lines, Corpus) and lines.errors == "skip")
        layout: BitextLayout = {"joined": {"columns": self._columns, "skip_errors": skip_errors}}
        if not isinstance(lines, Corpus):
            return BitextSpec(layout, [("the list", resolve_source(lines))])
        return BitextSpec(
            layout, [(str(path), lines._source_specs_for(path)) for path in lines.paths]
        )


#: A `Bitext`, a file or texts with both sides in each line, or an iterable of sentence pairs.
type Pairs = Bitext | Source | Iterable[tuple[Sentence, Sentence]]


def _select_columns(table: Corpus, columns: Sequence[int | str] | None) -> list[Corpus]:
    """Returns one corpus for each of the two `columns` of `table`."""
    if columns is None:
        raise ValueError(
            Message(
                t"{table.paths[0]} has named fields; choose the two sides with {_COLUMNS}, "
                t"by zero-based index if there is no header"
            )
        )
    if len(set(map(type, columns))) > 1 or not all(path.is_file() for path in table.paths):
        raise ValueError(
            Message(t"{_COLUMNS} must be two names or two numbers, of a file and not a pipe")
        )
    format = table._resolve_format(table.paths[0]).replace("lines", "tsv")
    options: dict[str, Any] = {"encoding": table.encoding, "errors": table.errors, "format": format}
    return [Corpus(table.paths, field=column, **options) for column in columns]


def _describe_side(side: object, default: str) -> str:
    if not isinstance(side, Corpus):
        return default
    return str(side.paths[0]) + (" with the files after it" if len(side.paths) > 1 else "")


def _flatten_pairs(pairs: Iterable[Any]) -> Iterator[Sentence]:
    for index, pair in enumerate(pairs):
        if isinstance(pair, str | dict) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise TypeError(f"pair {index} is {pair!r:.60}; a pair is a source and a target")
        yield from pair


def resolve_bitext(bitext: Any, resolve_source: _SourceResolver = resolve_texts) -> BitextSpec:
    """Converts any form of a bitext for the extension module.

    Args:
        bitext: A value of the type `Pairs`.
        resolve_source: Converts a source of texts to its specifications.

    Returns:
        The layout and the inputs of `bitext`.
    """
    if isinstance(bitext, str | os.PathLike | Corpus):
        bitext = Bitext(bitext)
    if isinstance(bitext, Bitext):
        return bitext._to_spec(resolve_source)
    if hasattr(bitext, "columns"):
        raise TypeError("a table is not a bitext; pass Bitext(table[source], table[target])")
    iterator = iter(bitext)
    head = list(itertools.islice(iterator, 1))
    items = itertools.chain(head, iterator)
    if head and isinstance(head[0], str | os.PathLike):
        is_stream = isinstance(head[0], str) and not isinstance(bitext, list | tuple)
        return Bitext(items if is_stream else list(items))._to_spec(resolve_source)
    return BitextSpec("alternating", [("the list", [ItemsSpec(_flatten_pairs(items))])])


def read_bitext_sides(
    bitext: Pairs, job: Job, resolve_source: _SourceResolver = resolve_texts
) -> tuple[list[str], list[str]]:
    """Reads a bitext into memory.

    Args:
        bitext: The sentence pairs.
        job: The job that reports progress and notices.
        resolve_source: Converts a source of texts to its specifications.

    Returns:
        The source sentences and the target sentences.
    """
    reader = _core.read_bitext(resolve_bitext(bitext, resolve_source), job)
    texts = [as_text(record) for batches in reader for record in batches.records()]
    return texts[::2], texts[1::2]


def split_bitext_into_shards(bitext: Any) -> list[Bitext]:
    """Splits a bitext by file.

    Args:
        bitext: A `Bitext` of files, or the files of a single source.

    Returns:
        One bitext for each file, or for each two parallel files.
    """
    bitext = bitext if isinstance(bitext, Bitext) else Bitext(bitext)
    files_by_side = [split_into_shards(side) for side in bitext._sides]
    if len(files_by_side[0]) != len(files_by_side[-1]):
        raise ValueError(
            "this works shard by shard, so each source file needs one target file; there are "
            f"{len(files_by_side[0])} source and {len(files_by_side[-1])} target files"
        )
    shards = []
    for files in zip(*files_by_side, strict=True):
        shard = copy.copy(bitext)
        shard._sides = list(files)
        shards.append(shard)
    return shards
