"""Conversion of the sentences that users pass into the input of the extension."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from .._internal.sources import (
    ArrowColumn,
    as_corpus,
    is_arrow,
    resolve_texts,
    resolve_training_corpus,
)
from .._internal.specs import ItemsSpec, SourceSpec
from .._internal.validation import get_choices, validate_choice, validate_int
from ..corpus import Corpus
from ..messages import Message, Parameter

if TYPE_CHECKING:
    from .._core._tag import SentenceInput

#: A column's name, or its zero-based index.
type Column = int | str
#: A text, or a sequence with a word, a tuple of columns or a set of features for each token.
type Sentence = str | Sequence[Any]
#: Files, or an iterable of sentences.
type Sentences = str | os.PathLike[str] | Corpus | Iterable[Any] | ArrowColumn
#: The format of a file of sentences. "slash" has a sentence of `word/TAG` tokens on each line.
type SentenceFormat = Literal["conll", "conllu", "slash", "text"]
#: The operation for which sentences are read.
type ReadPurpose = Literal["train", "evaluate", "tag", "write"]

# The name of an in-memory source in error messages.
_LIST_NAME = "the list"


@dataclass
class SentenceSource:
    """Sentences that are either lines for the file parser, or Python objects.

    Attributes:
        files: The name and the sources of each file, or None if the sentences are `items`.
        is_plain_text: Whether the format of `files` defaults to "text" instead of being detected.
        items: The sentences as Python objects.
        first_token: The first token of `items`, or the first text if the items are texts.
        has_text_items: Whether the items are `str`.
    """

    files: list[tuple[str, Iterable[SourceSpec]]] | None = None
    is_plain_text: bool = False
    items: Iterator[Any] = field(default_factory=lambda: iter(()))
    first_token: object = None
    has_text_items: bool = False

    @classmethod
    def from_argument(cls, sentences: Any, purpose: ReadPurpose) -> Self:
        """Classifies `sentences`. A `str` is a text if `purpose` is "tag", and otherwise a path."""
        is_untagged = purpose in ("tag", "write")
        is_single_text = isinstance(sentences, str) and purpose == "tag"
        if not is_single_text and (corpus := as_corpus(sentences)):
            return cls._from_corpus(corpus, is_untagged)
        sources = (resolve_texts if purpose == "tag" else resolve_training_corpus)(sentences)
        if isinstance(sentences, io.TextIOBase):
            return cls([(str(getattr(sentences, "name", "the file")), sources)])
        if isinstance(sentences, str) or is_arrow(sentences) or purpose == "write":
            return cls([(_LIST_NAME, sources)], is_plain_text=is_untagged)
        return cls._from_items(iter(sentences))

    @classmethod
    def _from_items(cls, items: Iterator[Any]) -> Self:
        """Reads ahead to the first nonempty sentence, to determine the type of the tokens."""
        buffered = []
        sentence = None
        for item in items:
            sentence = list(item) if isinstance(item, Iterator) else item
            buffered.append(sentence)
            if not hasattr(sentence, "__len__") or len(sentence):
                break
        items = itertools.chain(buffered, items)
        if isinstance(sentence, str):
            return cls(items=items, first_token=sentence, has_text_items=True)
        first_token = next(iter(sentence), None) if isinstance(sentence, Iterable) else None
        return cls(items=items, first_token=first_token)

    @classmethod
    def _from_corpus(cls, corpus: Corpus, is_untagged: bool) -> Self:
        """TSV and CSV files are read as raw lines, unless `corpus` selects a field or a format."""
        is_explicit = corpus.field is not None or corpus.format is not None
        line_formats = ("lines",) if is_explicit else ("lines", "tsv", "csv")

        def has_raw_lines(path: Path) -> bool:
            return corpus._resolve_format(path) in line_formats

        if all(map(has_raw_lines, corpus.paths)):
            return cls(
                [(str(path), corpus._source_specs_for(path, "lines")) for path in corpus.paths]
            )
        return cls(
            [(str(path), corpus._source_specs_for(path)) for path in corpus.paths],
            is_plain_text=is_untagged,
        )

    def has_features(self, tags: object, columns: object) -> bool:
        """Returns whether the first token is a set of features, or a pair of that and a tag."""
        token = self.first_token
        if tags is not None and columns is None:
            return not isinstance(token, str | None)
        if isinstance(token, list | tuple) and len(token) == 2:
            return not isinstance(token[0], str)
        return isinstance(token, Mapping)

    def to_native(
        self,
        purpose: ReadPurpose,
        *,
        tags: Iterable[Sequence[str]] | None = None,
        columns: Column | Sequence[Column] | None = None,
        target: Column | None = None,
        format: SentenceFormat | None = None,
        has_features: bool = False,
    ) -> SentenceInput:
        """Validates the reading options, and combines them with the sentences."""
        files = self.files
        if self.has_text_items and purpose in ("train", "evaluate") and tags is None:
            # The texts contain their tags, so they are parsed like the lines of a file.
            files = [(_LIST_NAME, [ItemsSpec(self.items)])]
        if files is not None and has_features:
            raise ValueError("this model takes features; pass a dict or a list for each token")
        if files is not None and tags is not None:
            raise ValueError(
                Message(t"a file contains its tags; select their column with {Parameter('target')}")
            )
        if format:
            validate_choice("format", format, get_choices(SentenceFormat))
        else:
            format = "text" if self.is_plain_text else None
        return {
            "options": {
                "layout": {
                    "columns": validate_columns(columns),
                    "target": None if target is None else _validate_column("target", target, -1000),
                },
                "purpose": purpose,
                "format": format,
                "has_features": has_features,
            },
            "files": files,
            "sentences": self.items,
            "tags": None if tags is None else iter(tags),
        }


def validate_columns(columns: Column | Sequence[Column] | None) -> list[Column] | None:
    """Returns `columns` as a nonempty list of names and non-negative indices, or None."""
    if columns is None:
        return None
    column_list = [columns] if isinstance(columns, int | str) else list(columns)
    if not column_list:
        raise ValueError(
            Message(t"{Parameter('columns')} is empty, but needs at least the word's column")
        )
    return [_validate_column("columns", column, 0) for column in column_list]


def _validate_column(name: str, column: Column, min_index: int) -> Column:
    return column if isinstance(column, str) else validate_int(name, column, min_index)
