"""Converts texts, or a matrix of counts, to the documents of a topic model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypedDict

from .. import _core
from .._internal.job import Job
from .._internal.sources import Source, as_csr_arrays, resolve_training_corpus
from .._internal.specs import CsrArrays, SourceSpec
from .._internal.typing import StrPath
from .._internal.validation import validate_float, validate_int, validate_option_names
from .._preprocessor import TokenizerOption
from ..corpus import Corpus
from ..features import Weighting, make_feature_extractor
from ..messages import Message, Parameter

if TYPE_CHECKING:
    from .._core._topics import WordFilter
    from ..sparse import SparseMatrix

#: Words, or the path of a file of words.
type WordList = StrPath | Iterable[str] | None

_DEFAULT_MAX_WORDS = 100_000


class CountMatrix(Protocol):
    """A NumPy array, a SciPy sparse matrix or a `SparseMatrix`, with a row for each document."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of documents and of words."""


type DocumentSource = Source | CountMatrix


class WordOptions(TypedDict, total=False):
    """The options of every topic model that select its vocabulary.

    Attributes:
        stop_words: "auto" (the default) derives stop words from unfiltered text. It can also be a
            list of words, a file of words, or None.
        extra_stop_words: A list or a file of words to remove in addition to `stop_words`.
        keep_words: A list or a file of words that no other option removes.
        min_count: The minimum number of documents that contain a word. None (the default) chooses
            it from the size of the corpus.
        max_share: The maximum fraction of the documents that contain a word. The default is 1.
        max_words: The maximum size of the vocabulary. The default is 100,000.
        vocabulary: For a matrix of counts, the word of each column. None numbers the columns.
        tokenizer: How text is split: "words" (the default), "whitespace", "chars" or a `Tokenizer`.
        lowercase: Whether to convert text to lowercase. The default is True.
    """

    stop_words: WordList
    extra_stop_words: WordList
    keep_words: WordList
    min_count: int | None
    max_share: float
    max_words: int
    vocabulary: Iterable[str] | None
    tokenizer: TokenizerOption
    lowercase: bool


class DocumentInput(NamedTuple):
    """Documents in the form that the extension takes. `sources` is used if `matrix` is None."""

    matrix: CsrArrays | None = None
    sources: Iterable[SourceSpec] = ()


def resolve_documents(
    source: Any, resolve_source: Callable[[Source], Iterable[SourceSpec]]
) -> DocumentInput:
    """Converts a matrix to CSR arrays without explicit zeros, or else calls `resolve_source`."""
    if (matrix := as_csr_arrays(source)) is None:
        return DocumentInput(sources=iter(resolve_source(source)))
    counts = matrix.values
    if (counts > 0).all():
        return DocumentInput(matrix=matrix)
    if (counts < 0).any():
        raise ValueError(
            f"the matrix must hold counts, but it has the negative value {counts.min()}"
        )
    (nonzero,) = counts.nonzero()
    offsets = nonzero.searchsorted(matrix.offsets.view("i8")).astype("u8")
    return DocumentInput(
        CsrArrays(offsets, matrix.columns[nonzero], counts[nonzero], matrix.column_count)
    )


def read_documents(
    source: DocumentSource,
    weighting: Weighting,
    job: Job,
    *,
    stop_words: WordList = "auto",
    extra_stop_words: WordList = None,
    keep_words: WordList = None,
    min_count: int | None = None,
    max_share: float = 1,
    max_words: int = _DEFAULT_MAX_WORDS,
    vocabulary: Iterable[str] | None = None,
    tokenizer: TokenizerOption = "words",
    lowercase: bool = True,
    **unknown_options: object,
) -> _core.Documents:
    """Reads the training documents. The keyword parameters are the `WordOptions`."""
    validate_option_names(unknown_options, WordOptions)
    extractor = make_feature_extractor(weighting, tokenizer=tokenizer, lowercase=lowercase)
    derive_stop_words = isinstance(stop_words, str) and stop_words == "auto"
    main_stop_words = [] if derive_stop_words else _read_word_list(stop_words)
    extra_words = _read_word_list(extra_stop_words)
    documents = resolve_documents(source, resolve_training_corpus)
    if documents.matrix is not None:
        _reject_word_filters(
            stop_words=bool(main_stop_words),
            extra_stop_words=bool(extra_words),
            min_count=(min_count or 1) != 1,
            max_share=max_share != 1,
            max_words=max_words != _DEFAULT_MAX_WORDS,
        )
        column_count = documents.matrix.column_count
        words = list(map(str, range(column_count) if vocabulary is None else vocabulary))
        if len(words) != column_count:
            raise ValueError(
                Message(
                    t"{Parameter('vocabulary')} has {len(words)} words for {column_count} columns"
                )
            )
        return _core.Documents.from_matrix(documents.matrix, words, extractor, job)
    if vocabulary is not None:
        raise ValueError(
            Message(
                t"{Parameter('vocabulary')} names the columns of a matrix, "
                t"and does not apply to texts"
            )
        )
    word_filter: WordFilter = {
        "stop_words": main_stop_words + extra_words,
        "keep_words": _read_word_list(keep_words),
        "derive_stop_words": derive_stop_words,
        "min_count": None if min_count is None else validate_int("min_count", min_count, 1),
        "max_document_fraction": validate_float("max_share", max_share, max_value=1),
        "max_words": validate_int("max_words", max_words, 1),
    }
    return _core.Documents.from_sources(documents.sources, extractor, word_filter, job)


def get_document_matrix(documents: _core.Documents) -> SparseMatrix:
    """Returns the weighted document-by-word matrix, which shares the memory of `documents`."""
    import numpy as np

    from ..sparse import SparseMatrix

    columns, values = np.asarray(documents.columns), np.asarray(documents.values)
    return SparseMatrix(documents.offsets, columns, values, documents.word_count)


def _reject_word_filters(**is_set: bool) -> None:
    if name := next(filter(is_set.get, is_set), None):
        raise ValueError(
            Message(
                t"{Parameter(name)} does not apply to a matrix; remove the words' columns instead"
            )
        )


def _read_word_list(word_list: WordList) -> list[str]:
    if not isinstance(word_list, str | os.PathLike):
        return [] if word_list is None else list(map(str, word_list))
    try:
        lines = map(str, Corpus(word_list, format="lines"))
    except FileNotFoundError as error:
        advice = Message(
            t"No such file of words; pass a file or a list, or {Parameter('stop_words', 'auto')} "
            t"to derive stop words"
        )
        raise FileNotFoundError(error.errno, advice, os.fspath(word_list)) from None
    # Published lists have comments after # or |, and some have commas between the words.
    uncommented_lines = (line.partition("#")[0].partition("|")[0] for line in lines)
    if words := [word for line in uncommented_lines for word in line.replace(",", " ").split()]:
        return words
    raise ValueError(f"{word_list} contains no words")
