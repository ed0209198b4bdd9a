"""The base class of taggers: decoding, output and evaluation."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from .. import _core
from .._internal.job import Job
from .._internal.typing import StrPath
from .._internal.validation import get_choices, validate_choice, validate_int
from ..messages import Message, Parameter
from ..model import Model
from .evaluation import TagScores, score_comparison
from .lattice import BatchLattice, Lattice, SingleLattice
from .sentences import Column, ReadPurpose, Sentence, SentenceFormat, Sentences, SentenceSource

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .._core._tag import SentenceInput

#: "viterbi" selects the most probable tag sequence, and "posterior" each token's most probable tag.
type Decoding = Literal["viterbi", "posterior"]
#: Tags by token index, or a tag or None for each token.
type FixedTags = Mapping[int, str] | Sequence[str | None]

_UPOS_TAGS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X"


class Tagger(Model):
    """The base class of models that assign a tag to each token of a sentence.

    A sentence is either a text, which the model tokenizes, or a list with an element per token: a
    word, a tuple of columns, or the token's features.

    Args:
        native: The extension's model. Use a subclass's `train` method or `fastnlp.load` instead.
    """

    def __init__(self, native: _core.Hmm | _core.Crf) -> None:
        self._native = native
        self._tagger = native.to_tagger()

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """The tags, in the order of the columns of result arrays."""
        return tuple(self._tagger.labels)

    def tag(
        self, sentence: Sentence, *, fixed: FixedTags | None = None, decoding: Decoding = "viterbi"
    ) -> list[str]:
        """Tags one sentence.

        Args:
            sentence: A text, or a list of tokens.
            fixed: The tags that are already known: a mapping from token indices to tags, or a tag
                or None for each token. None constrains no token.
            decoding: "viterbi" selects the most probable tag sequence, and "posterior" selects the
                most probable tag of each token.

        Returns:
            The tag of each token.

        Raises:
            ValueError: Every tag sequence has probability 0, or `fixed` has an unknown tag.
            TypeError: A token does not have the type that the model reads.
        """
        if fixed is None:
            tags = self._tagger.tag_short_sentence(sentence) if decoding == "viterbi" else None
            return self.tag_batch([sentence], decoding=decoding)[0] if tags is None else tags
        lattice = self._build_sentence_lattice(sentence, fixed)
        path = lattice.posterior_decode() if _is_posterior(decoding) else lattice.viterbi().labels
        if len(path) and path[0] < 0:
            raise ValueError("the model gives every tagging with these tags a probability of 0")
        return [self.labels[label] for label in path]

    def tag_batch(
        self,
        sentences: Sentences,
        *,
        decoding: Decoding = "viterbi",
        columns: Column | Sequence[Column] | None = None,
        format: SentenceFormat | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> list[list[str]]:
        """Tags many sentences in parallel.

        Args:
            sentences: An iterable of sentences, or files as a `Path` or a `Corpus`. A `str` is one
                text.
            decoding: "viterbi" selects the most probable tag sequence, and "posterior" selects the
                most probable tag of each token.
            columns: The input columns, starting with the word, by name or zero-based index. None
                selects those used in training.
            format: "conll", "conllu", "slash" or "text". None detects the format of each file from
                its first lines.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            The tags of each sentence, in order.

        Raises:
            FormatError: A file is malformed.
            ValueError: Every tag sequence of a sentence has probability 0.
        """
        native_input = self._make_input(sentences, "tag", columns=columns, format=format)
        tagger, job = self._prepare_call(threads, progress)
        return tagger.tag_sentences(native_input, _is_posterior(decoding), job)

    def tag_to(
        self,
        source: Sentences,
        path: StrPath,
        *,
        decoding: Decoding = "viterbi",
        columns: Column | Sequence[Column] | None = None,
        target: str | None = None,
        format: SentenceFormat | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Writes `source` with predicted tags, atomically and in constant memory.

        Text is written as `word/TAG`, and CoNLL gains a last column. In CoNLL-U, the tags replace
        the `target` column.

        Args:
            source: Files, or an iterable of texts. A `str` is a path.
            path: The output file. Its extension selects the compression.
            decoding: "viterbi" selects the most probable tag sequence, and "posterior" selects the
                most probable tag of each token.
            columns: The input columns, starting with the word, by name or zero-based index. None
                selects those used in training.
            target: The name of the CoNLL-U column to fill. None selects the column that the model
                was trained on, or else UPOS if all tags are UPOS tags. Otherwise, the tags are
                added to MISC as `Tag=`.
            format: "conll", "conllu", "slash" or "text". None detects the format of each file from
                its first lines.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Raises:
            FormatError: A file is malformed.
            ValueError: One of `labels` is empty or contains a tab or a line break.
        """
        if target is None and not isinstance(self._layout["target"], str):
            target = "upos" if set(self.labels) <= set(_UPOS_TAGS.split()) else None
        native_input = self._make_input(
            source, "write", columns=columns, target=target, format=format
        )
        tagger, job = self._prepare_call(threads, progress)
        tagger.write_tagged(native_input, _is_posterior(decoding), path, job)

    def k_best(
        self, sentence: Sentence, k: int = 10, *, fixed: FixedTags | None = None
    ) -> list[tuple[list[str], float]]:
        """Finds the most probable tag sequences of one sentence.

        Args:
            sentence: A text, or a list of tokens.
            k: The maximum number of sequences, from 1 to 1,000,000.
            fixed: The tags that are already known: a mapping from token indices to tags, or a tag
                or None for each token. None constrains no token.

        Returns:
            Pairs of a tag sequence and its probability given `sentence` and `fixed`, best first.

        Raises:
            ValueError: `k` is out of range, or `fixed` has an unknown tag.
        """
        lattice = self._build_sentence_lattice(sentence, fixed)
        log_partition = lattice.log_partition()
        return [
            ([self.labels[label] for label in path], math.exp(min(score - log_partition, 0)))
            for path, score in lattice.k_best(k)
        ]

    def marginals(
        self, sentence: Sentence, *, fixed: FixedTags | None = None
    ) -> NDArray[np.float32]:
        """Computes the probability of each tag at each token of one sentence.

        Args:
            sentence: A text, or a list of tokens.
            fixed: The tags that are already known: a mapping from token indices to tags, or a tag
                or None for each token. None constrains no token.

        Returns:
            An array with a row per token and a column per element of `labels`.

        Raises:
            ValueError: `fixed` has an unknown tag.
        """
        return self._build_sentence_lattice(sentence, fixed).marginals()

    @overload
    def lattice(  # type: ignore[overload-overlap]
        self, sentences: str, *, threads: int | None = None, progress: bool | None = None
    ) -> SingleLattice: ...
    @overload
    def lattice(
        self, sentences: Sentences, *, threads: int | None = None, progress: bool | None = None
    ) -> BatchLattice: ...
    def lattice(
        self, sentences: Sentences, *, threads: int | None = None, progress: bool | None = None
    ) -> Lattice:
        """Builds the lattice of tag scores, for marginals or constrained decoding of a batch.

        Args:
            sentences: An iterable of sentences, or files as a `Path` or a `Corpus`. A `str` is one
                text.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            A lattice whose labels are indices into `labels`. It holds one sequence if `sentences`
            is a `str`, and otherwise a batch.
        """
        tagger, job = self._prepare_call(threads, progress)
        native = tagger.build_lattice(self._make_input(sentences, "tag"), job)
        return Lattice._from_native(native, isinstance(sentences, str), threads)

    def evaluate(
        self,
        tagged: Sentences,
        tags: Iterable[Sequence[str]] | None = None,
        *,
        decoding: Decoding = "viterbi",
        columns: Column | Sequence[Column] | None = None,
        target: Column | None = None,
        format: SentenceFormat | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> TagScores:
        """Compares the model's predictions with gold tags.

        Args:
            tagged: Files, sentences of `(word, ..., tag)` tuples, or untagged sentences if `tags`
                is passed. A `str` is a path.
            tags: The tags of each sentence, or None if `tagged` contains them.
            decoding: "viterbi" selects the most probable tag sequence, and "posterior" selects the
                most probable tag of each token.
            columns: The input columns, starting with the word, by name or zero-based index. None
                selects those used in training.
            target: The column of the gold tags. None selects the one used in training.
            format: "conll", "conllu", "slash" or "text". None detects the format of each file from
                its first lines.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one for long calls on a terminal.

        Returns:
            The accuracy, and the precision, recall and F1 overall and by type.

        Raises:
            FormatError: A file is malformed.
            ValueError: There are no tokens, or `tags` does not match the sentences.
        """
        native_input = self._make_input(
            tagged, "evaluate", tags=tags, columns=columns, target=target, format=format
        )
        tagger, job = self._prepare_call(threads, progress)
        return score_comparison(tagger.compare_tags(native_input, _is_posterior(decoding), job))

    def _prepare_call(self, threads: int | None, progress: bool | None) -> tuple[_core.Tagger, Job]:
        """Returns the native tagger and the job for one call over a corpus."""
        return self._tagger, Job(threads, progress)

    @functools.cached_property
    def _layout(self) -> Mapping[str, Any]:
        """The `columns` and the `target` that were used in training."""
        options = self.options
        return {name: options[name] for name in ("columns", "target")}

    def _make_input(
        self,
        sentences: Sentences,
        purpose: ReadPurpose,
        *,
        tags: Iterable[Sequence[str]] | None = None,
        columns: Column | Sequence[Column] | None = None,
        target: Column | None = None,
        format: SentenceFormat | None = None,
    ) -> SentenceInput:
        """Converts `sentences`. `columns` and `target` default to those used in training."""
        return SentenceSource.from_argument(sentences, purpose).to_native(
            purpose,
            tags=tags,
            columns=self._layout["columns"] if columns is None else columns,
            target=self._layout["target"] if target is None else target,
            format=format,
            has_features=self._tagger.takes_features,
        )

    def _get_label_id(self, tag: str, parameter: str) -> int:
        """Returns the index of `tag` in `labels`. An error names `parameter`."""
        if tag not in self.labels:
            labels = ", ".join(self.labels[:50])
            raise ValueError(
                Message(t"{Parameter(parameter)}: {tag!r} is not among the model's tags: {labels}")
            )
        return self.labels.index(tag)

    def _build_sentence_lattice(self, sentence: Sentence, fixed: FixedTags | None) -> SingleLattice:
        native = self._tagger.build_lattice(self._make_input([sentence], "tag"), Job(1, False))
        lattice: SingleLattice = Lattice._from_native(native, is_single=True, threads=1)
        if fixed is None:
            return lattice
        if isinstance(fixed, Mapping):
            length = int(lattice._offsets[-1])
            tags_by_index = {
                validate_int("a token index", index, -length, length - 1) % length: tag
                for index, tag in fixed.items()
            }
            fixed = list(map(tags_by_index.get, range(length)))
        return lattice.fixed(
            [-1 if tag is None else self._get_label_id(tag, "fixed") for tag in fixed]
        )


def _is_posterior(decoding: Decoding) -> bool:
    return validate_choice("decoding", decoding, get_choices(Decoding)) == "posterior"
