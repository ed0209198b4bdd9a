"""n-gram counts."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from .. import _core
from .._internal.distributed import map_reduce_shards, split_into_shards
from .._internal.job import Job
from .._internal.sources import Source, resolve_corpus, resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import validate_choice, validate_int
from .._preprocessor import TokenizerOption, make_preprocessor
from ..corpus import Corpus
from ..model import Counts
from .options import make_count_options

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .._core._ngram import CountOptions

#: Every vocabulary starts with `<unk>`, `<s>` and `</s>`.
_MARKER_COUNT = 3


@dataclass(frozen=True)
class HeldOutRow:
    """The n-grams that have one particular count in the training corpus (Church and Gale 1991).

    Attributes:
        count: Their count in the training corpus.
        ngrams: The number of such n-grams.
        held_out: Their total count in the held-out corpus.
        mean: `held_out / ngrams`, or NaN if there are no such n-grams.
        good_turing: The Good-Turing estimate of `mean` from the training counts alone, for a
            held-out corpus as long as the training corpus.
    """

    count: int
    ngrams: int
    held_out: int
    mean: float
    good_turing: float


def format_sizes(sizes: list[int]) -> str:
    """Summarizes the number of n-grams of each order for a `repr`."""
    return f"{sizes[0]:,} words, {sum(sizes):,} n-grams"


class NgramCounts(Counts, kind="ngram-counts", native=_core.NgramCounts):
    """The count of each n-gram of up to `order` tokens. Each record has one `<s>` and one `</s>`.

    The counts of shards `merge` into exactly the counts of the entire corpus, and `NgramLM.train`
    accepts counts instead of text.

    Examples:
        >>> import fastnlp
        >>> counts = fastnlp.NgramCounts.train(["the cat sat", "the cat ran"], order=2)
        >>> counts["the cat"]
        2
        >>> (counts + counts).most_common(2)
        [(('<s>', 'the'), 4), (('the', 'cat'), 4)]
    """

    def __init__(self, native: _core.NgramCounts) -> None:
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        order: int = 5,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        min_count: int = 1,
        vocab_size: int | None = None,
        vocabulary: StrPath | Iterable[str] | None = None,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Counts the n-grams of a corpus.

        Args:
            source: A path, a glob, a `Corpus`, texts, token lists or a column of strings, with one
                sentence in each record.
            order: The length of the longest n-grams, from 1 to 64.
            tokenizer: "whitespace", "words", "chars" or a `Tokenizer`. It is stored in the result.
            lowercase: Whether text is lowercased, in training and in later queries.
            min_count: Less frequent words become `<unk>`.
            vocab_size: Only this many of the most frequent words are kept, and all others become
                `<unk>`. None sets no limit.
            vocabulary: The words to keep, or a file of them; all others become `<unk>`. It excludes
                `min_count` and `vocab_size`. None takes the words from the corpus.
            memory: The memory budget, in bytes or as a size such as "2GB". None means half of the
                machine's or container's memory. Data that exceeds it spills to `temp_dir`, and the
                result is the same.
            temp_dir: The directory for temporary files. None uses the system's default.
            executor: Counts each file of `source` as one task, with `threads` and `memory` for each
                task. None counts in this process.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            The counts.

        Raises:
            ValueError: An option is invalid, or the corpus has no tokens.
        """
        options = make_count_options(order, min_count, vocab_size, vocabulary)
        job = Job(threads, progress, memory, temp_dir)
        if executor is None:
            source_specs = resolve_training_corpus(source)
            preprocessor = make_preprocessor(tokenizer, lowercase)
            return cls(_core.NgramCounts.train(source_specs, preprocessor, options, job))

        shards = split_into_shards(source)
        merge = functools.partial(cls.merge, memory=memory, temp_dir=temp_dir, progress=False)

        def count_shards(order: int, words: list[str] | None) -> NgramCounts:
            shard_options = make_count_options(order, 1, None, words)
            shard_options["is_shard"] = True
            counter = _ShardCounter(shard_options, tokenizer, lowercase, threads, memory, temp_dir)
            counts: NgramCounts = map_reduce_shards(executor, counter, shards, merge, job)
            if len(counts.vocabulary) == _MARKER_COUNT:
                raise ValueError("the corpus is empty: it has no tokens to train on")
            return counts

        words = options["vocabulary"]
        if min_count > 1 or vocab_size is not None:
            # The vocabulary depends on all shards, so it needs a separate pass over the unigrams.
            words = count_shards(1, None)._choose_vocabulary(min_count, vocab_size)
        return cls(count_shards(order, words)._native)

    @classmethod
    def merge(
        cls,
        parts: Iterable[NgramCounts],
        *,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Adds counts. `a + b` is equivalent to `NgramCounts.merge([a, b])`.

        Args:
            parts: One or more counts with the same `order`, `tokenizer` and `lowercase`.
            memory: The memory budget, in bytes or as a size such as "2GB". None means half of the
                machine's or container's memory. Data that exceeds it spills to `temp_dir`, and the
                result is the same.
            temp_dir: The directory for temporary files. None uses the system's default.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            The sum, over the union of the vocabularies.

        Raises:
            ValueError: `parts` is empty, or their options differ.
        """
        job = Job(None, progress, memory, temp_dir)
        return cls(_core.NgramCounts.merge([part._native for part in parts], job))

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return len(self.sizes)

    @property
    def sizes(self) -> list[int]:
        """The number of distinct n-grams of each order, starting with the unigrams."""
        return self._native.get_sizes()

    @functools.cached_property
    def vocabulary(self) -> Sequence[str]:
        """`<unk>`, `<s>`, `</s>`, and then the words in an unspecified order."""
        return tuple(self._native.list_words())

    def __getitem__(self, ngram: str | Sequence[str]) -> int:
        """Returns the count of `ngram`, which is a text or tokens, or 0 if it never occurred."""
        return self._native.get_count(ngram)

    def __contains__(self, ngram: str | Sequence[str]) -> bool:
        """Returns whether `ngram` occurred."""
        return self[ngram] > 0

    # Without this, Python would iterate by calling `__getitem__` with integers.
    __iter__ = None

    def most_common(
        self, k: int | None = 10, *, order: int | None = None
    ) -> list[tuple[tuple[str, ...], int]]:
        """Finds the most frequent n-grams of one order.

        Args:
            k: The maximum number of results. None returns all n-grams.
            order: The length of the n-grams. None selects the highest order.

        Returns:
            Pairs of an n-gram's tokens and its count, from the most frequent. Ties are in the order
            of the tokens' UTF-8 bytes.
        """
        order = self._resolve_order(order)
        k = self.sizes[order - 1] if k is None else validate_int("k", k, 0)
        return [
            (tuple(self.vocabulary[word_id] for word_id in word_ids), count)
            for word_ids, count in self._native.find_most_common(order, k, Job())
        ]

    def held_out_table(
        self,
        source: Source,
        *,
        order: int | None = None,
        max_count: int = 9,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> list[HeldOutRow]:
        """Computes the mean held-out count of the n-grams that have each training count.

        Args:
            source: The held-out corpus. A `str` is a path.
            order: The length of the n-grams. None selects the highest order.
            max_count: The highest training count in the table.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            One row for each training count from 0 to `max_count`.
        """
        order = self._resolve_order(order)
        max_count = validate_int("max_count", max_count, 0, 1_000_000)
        # The Good-Turing estimate of the last row needs one more row.
        columns = self._native.compute_held_out_table(
            resolve_corpus(source), order, max_count + 1, Job(threads, progress)
        )
        ngram_counts = columns["ngram_counts"]
        ngram_counts[0] = self._count_unseen_ngrams(order)

        def make_row(count: int) -> HeldOutRow:
            ngram_count = ngram_counts[count]
            held_out_count = columns["held_out_counts"][count]
            if ngram_count == 0:
                return HeldOutRow(count, ngram_count, held_out_count, math.nan, math.nan)
            mean = held_out_count / ngram_count
            good_turing = (count + 1) * ngram_counts[count + 1] / ngram_count
            return HeldOutRow(count, ngram_count, held_out_count, mean, good_turing)

        return [make_row(count) for count in range(max_count + 1)]

    def export(
        self,
        path: StrPath,
        format: Literal["tsv"] = "tsv",
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Writes one line of `words<TAB>count` for each n-gram, from the lowest order.

        Args:
            path: The file to write. It is compressed if its extension names a compression format.
            format: Only "tsv" is supported.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Raises:
            ValueError: A token is empty or contains white space.
        """
        validate_choice("format", format, ("tsv",))
        self._native.write_tsv(path, Job(threads, progress))

    def __repr__(self) -> str:
        return f"<NgramCounts of order {self.order}: {format_sizes(self.sizes)}>"

    def _choose_vocabulary(self, min_count: int, vocab_size: int | None) -> list[str]:
        """Returns the markers, and the words that the core would choose with these options."""
        markers = self.vocabulary[:_MARKER_COUNT]
        words = [
            word
            for (word,), count in self.most_common(None, order=1)
            if count >= min_count and word not in markers
        ]
        return [*markers, *words[:vocab_size]]

    def _count_unseen_ngrams(self, order: int) -> int:
        """Returns the number of possible n-grams of `order` that have a count of 0."""
        # Only the first token can be <s>, and only the last can be </s>.
        word_count = self.sizes[0] - 2
        if order == 1:
            # <s> has a count, but it is never predicted.
            return word_count + 1 - (len(self.most_common(None, order=1)) - 1)
        possible_count: int = (word_count + 1) ** 2 * word_count ** (order - 2)
        return possible_count - self.sizes[order - 1]

    def _resolve_order(self, order: int | None) -> int:
        return self.order if order is None else validate_int("order", order, 1, self.order)

    def _get_sizes(self) -> dict[str, Any]:
        return {"ngrams": self.sizes}


@dataclass(frozen=True)
class _ShardCounter:
    """A picklable function that counts one shard in an executor's worker."""

    options: CountOptions
    tokenizer: TokenizerOption
    lowercase: bool
    threads: int | None
    memory: ByteSize | None
    temp_dir: StrPath | None

    def __call__(self, shard: Corpus) -> NgramCounts:
        preprocessor = make_preprocessor(self.tokenizer, self.lowercase)
        job = Job(self.threads, False, self.memory, self.temp_dir)
        native = _core.NgramCounts.train(resolve_corpus(shard), preprocessor, self.options, job)
        return NgramCounts(native)
