"""Word counts, from which tokenizers are trained."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from .. import _core
from .._internal.distributed import map_reduce_shards, split_into_shards
from .._internal.job import Job
from .._internal.sources import Source, resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import validate_choice, validate_int
from ..model import Counts
from .configs import ModelType, make_training_setup

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .._core._subword import TokenizerConfig


def count_words(
    source: Source | Mapping[str, int], config: TokenizerConfig, job: Job, executor: Executor | None
) -> _core.WordCounts:
    """Counts the words into which the normalizer and pre-tokenizer of `config` split `source`."""
    if executor is not None:
        count_shard = functools.partial(_count_shard, config, job.threads, job.memory)
        shards = split_into_shards(source)
        return map_reduce_shards(executor, count_shard, shards, WordCounts.merge, job)._native
    if not isinstance(source, Mapping):
        return _core.WordCounts.train(resolve_training_corpus(source), config, job)
    texts = [(text, validate_int("a count", count, 0)) for text, count in source.items()]
    return _core.WordCounts.from_texts(texts, config, job)


def _count_shard(
    config: TokenizerConfig, threads: int | None, memory: int, shard: Source
) -> WordCounts:
    return WordCounts(count_words(shard, config, Job(threads, False, memory), None))


class WordCounts(Counts, kind="word-counts", native=_core.WordCounts):
    """The frequency of each word, as one kind of tokenizer splits text into words.

    The counts of the shards of a corpus can be merged, and `Tokenizer.train` accepts them in place
    of the text. `len(counts)` is the number of distinct words.

    Examples:
        >>> import fastnlp
        >>> counts = fastnlp.WordCounts.train(["to be"]) + fastnlp.WordCounts.train(["to do"])
        >>> counts.items()
        [(' be', 1), (' do', 1), ('to', 2)]
    """

    def __init__(self, native: _core.WordCounts) -> None:
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source | Mapping[str, int],
        *,
        model: ModelType = "bpe",
        pattern: str | None = None,
        lowercase: bool = False,
        memory: ByteSize | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Counts the words of a corpus.

        `model`, `pattern` and `lowercase` must be those that `Tokenizer.train` gets later.

        Args:
            source: The corpus, or a mapping from texts to their numbers of occurrences. A `str` is
                a path.
            model: The kind of tokenizer: "bpe", "char-bpe", "wordpiece" or "unigram".
            pattern: How "bpe" splits text into words: "gpt2", "gpt4" or a regular expression. None
                means "gpt2".
            lowercase: Whether to lowercase the text. "wordpiece" then strips accents too.
            memory: The memory budget, in bytes or as a size such as "4GB". Beyond it, the rarest
                words are discarded with a notice. None means half of the available memory.
            executor: An executor that counts each file of `source` as a separate task. None counts
                in this process.
            threads: The number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The counts.

        Raises:
            ValueError: An option is not valid.
        """
        config = make_training_setup(model, pattern, lowercase).config
        return cls(count_words(source, config, Job(threads, progress, memory), executor))

    @classmethod
    def merge(cls, parts: Iterable[WordCounts]) -> Self:
        """Adds several counts. `a + b` adds two.

        Args:
            parts: Counts that were trained with the same `model`, `pattern` and `lowercase`.

        Returns:
            The sum of `parts`.

        Raises:
            ValueError: `parts` is empty, or its counts were split into words differently.
        """
        return cls(_core.WordCounts.merge([part._native for part in parts], Job()))

    def __len__(self) -> int:
        """Returns the number of distinct words."""
        return self._native.word_count

    def items(self) -> list[tuple[str, int]]:
        """Lists the words with their counts.

        Returns:
            Pairs of a word and its count, sorted by the UTF-8 bytes of the words.
        """
        return self._native.list_entries()

    def export(self, path: StrPath, format: Literal["jsonl"] = "jsonl") -> None:
        """Atomically writes a line of `{"word": ..., "count": ...}` for each word.

        Args:
            path: The file to write.
            format: The name of the format. Only "jsonl" is supported.

        Raises:
            ValueError: `format` is not "jsonl".
        """
        validate_choice("format", format, ("jsonl",))
        lines = (
            json.dumps({"word": word, "count": count}, ensure_ascii=False)
            for word, count in self.items()
        )
        _core.write_atomically(path, "".join(f"{line}\n" for line in lines).encode())

    def __repr__(self) -> str:
        """Returns a summary with the number of distinct words."""
        return f"<WordCounts of {len(self):,} words>"

    def _get_sizes(self) -> dict[str, Any]:
        return {"words": len(self)}
