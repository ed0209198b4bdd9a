"""The interface for taggers whose scores are computed in Python, such as fine-tuned encoders.

Such a tagger subclasses `Tagger`, and overrides `_prepare_call` to return the result of
`make_external_tagger`. It reads its training data with `read_tagged_words`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .. import _core
from .._internal.job import Job
from .._preprocessor import make_preprocessor
from .sentences import Column, SentenceFormat, Sentences, SentenceSource

if TYPE_CHECKING:
    from .._core._tag import ColumnLayout
    from .._internal.arrays import FloatArray


class TaggedWords(NamedTuple):
    """A tagged corpus in memory.

    Attributes:
        words: The words of each sentence.
        label_ids: The index in `labels` of each word's tag, over all sentences.
        labels: The distinct tags, in order of first occurrence.
        layout: The `columns` and `target` that the model stores to read such files again.
    """

    words: list[list[str]]
    label_ids: list[int]
    labels: list[str]
    layout: ColumnLayout


def read_tagged_words(
    tagged: Sentences,
    tags: Iterable[Sequence[str]] | None,
    job: Job,
    *,
    columns: Column | Sequence[Column] | None = None,
    target: Column | None = None,
    format: SentenceFormat | None = None,
) -> TaggedWords:
    """Reads a tagged corpus with one input column into memory.

    Args:
        tagged: Files, sentences of `(word, ..., tag)`, or sentences of words if `tags` is passed.
        tags: The tags of each sentence, or None if `tagged` contains them.
        job: The limits and the progress reporting of the call.
        columns: The word's column, by name or zero-based index. None detects it.
        target: The tag's column. None selects the last column, or UPOS in CoNLL-U.
        format: The file format. None detects it from the first lines of each file.

    Returns:
        The words, their tags, and the column layout.

    Raises:
        ValueError: The corpus is empty, is malformed, or has too many distinct tags.
    """
    sentences = SentenceSource.from_argument(tagged, "train").to_native(
        "train", tags=tags, columns=columns, target=target, format=format
    )
    preprocessor = make_preprocessor("whitespace", False)
    return TaggedWords(**_core.Tagger.read_tagged_words(sentences, preprocessor, job))


def make_external_tagger(
    labels: Sequence[str],
    layout: ColumnLayout,
    score_words: Callable[[list[list[str]]], FloatArray],
) -> _core.Tagger:
    """Creates a native tagger that has no transition scores and splits text at whitespace.

    Args:
        labels: The tags, from 1 to `_core.MAX_LABELS` of them.
        layout: The columns that the model reads and predicts.
        score_words: Receives the words of a batch of sentences, and returns a flat float32 array
            with `len(labels)` log scores for each word.

    Returns:
        The native tagger.
    """
    preprocessor = make_preprocessor("whitespace", False)
    return _core.Tagger.from_callback(list(labels), layout, preprocessor, score_words)
