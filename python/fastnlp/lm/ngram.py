"""Back-off n-gram language models."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, Self

from .. import _core
from .._internal.job import Job
from .._internal.sources import Source, resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import get_choices, validate_choice, validate_float, validate_int
from .._preprocessor import TokenizerOption, get_model_tokenizer, make_preprocessor
from ..messages import Message, Parameter
from .compact import CompactLM
from .counts import NgramCounts, format_sizes
from .native import BackoffLM
from .options import Smoothing, make_count_options, make_estimator_options

if TYPE_CHECKING:
    from concurrent.futures import Executor

type NgramFormat = Literal["arpa", "kenlm"]


class NgramLM(BackoffLM, kind="ngram-lm", native=_core.NgramModel):
    """An n-gram language model in back-off form.

    `train` estimates one, and `fastnlp.load` opens a saved model or an ARPA file.

    Examples:
        >>> import fastnlp
        >>> texts = ["the cat sat", "the cat ran", "the dog sat"]
        >>> lm = fastnlp.NgramLM.train(texts, order=2, smoothing="absolute", discount=0.5)
        >>> lm.log_prob("the cat sat") > lm.log_prob("sat cat the")
        True
        >>> lm.generate("the", temperature=0)
        'the cat sat'
    """

    _native: _core.NgramModel

    def __init__(self, native: _core.NgramModel) -> None:
        super().__init__(native.to_predictor())
        self._native = native
        #: The memory budget of training, which `export` and `compact` also use.
        self._memory: ByteSize | None = None

    @classmethod
    def train(
        cls,
        source: Source | NgramCounts,
        *,
        order: int | None = None,
        smoothing: Smoothing = "kneser-ney",
        prune: int | Sequence[int] | None = None,
        k: float | None = None,
        discount: float | None = None,
        alpha: float | None = None,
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
        """Estimates a model from text or from `NgramCounts`.

        Args:
            source: A path, a glob, a `Corpus`, texts, token lists or a column of strings, with one
                sentence in each record; or counts, which fix the order, the preprocessing and the
                vocabulary.
            order: The length of the longest n-grams, from 1 to 64. None means 5, or the order of
                the counts.
            smoothing: "kneser-ney" (interpolated and modified), "absolute" (discounting), "add-k",
                "mle" or "stupid-backoff".
            prune: Drops the n-grams that have at most this count. A sequence has one threshold for
                each order from 1, and its last threshold applies to all higher orders. A single
                number applies to all orders except the unigrams. None keeps every n-gram.
            k: The pseudocount of "add-k". None means 1.
            discount: The amount that "absolute" subtracts from each count, above 0 and at most 1.
                None estimates it for each order.
            alpha: The back-off factor of "stupid-backoff", above 0 and at most 1. None means 0.4.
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
            The model.

        Raises:
            ValueError: An option is invalid or conflicts with the counts, or the corpus has no
                tokens.
        """
        job = Job(threads, progress, memory, temp_dir)
        parameters = {"k": k, "discount": discount, "alpha": alpha}
        if isinstance(source, NgramCounts):
            conflicts = {
                "order": order not in (None, source.order),
                "tokenizer": tokenizer not in ("whitespace", get_model_tokenizer(source)),
                "lowercase": lowercase > source.options["lowercase"],
                "min_count": min_count != 1,
                "vocab_size": vocab_size is not None,
                "vocabulary": vocabulary is not None,
            }
            reject_counting_options(name for name, is_set in conflicts.items() if is_set)
            estimator_options = make_estimator_options(smoothing, parameters, prune, source.order)
            native = source._native.estimate_model(estimator_options, job)
        else:
            order = 5 if order is None else order
            count_options = make_count_options(order, min_count, vocab_size, vocabulary)
            estimator_options = make_estimator_options(smoothing, parameters, prune, order)
            if executor is None:
                preprocessor = make_preprocessor(tokenizer, lowercase)
                source_specs = resolve_training_corpus(source)
                native = _core.NgramModel.train(
                    source_specs, preprocessor, count_options, estimator_options, job
                )
            else:
                counts = NgramCounts.train(
                    source,
                    order=order,
                    tokenizer=tokenizer,
                    lowercase=lowercase,
                    min_count=min_count,
                    vocab_size=vocab_size,
                    vocabulary=count_options["vocabulary"],
                    memory=memory,
                    temp_dir=temp_dir,
                    executor=executor,
                    threads=threads,
                    progress=progress,
                )
                native = counts._native.estimate_model(estimator_options, job)
        model = cls(native)
        model._memory = memory
        return model

    def prune(
        self, threshold: float, *, threads: int | None = None, progress: bool | None = None
    ) -> Self:
        """Removes n-grams by entropy pruning (Stolcke 1998).

        Args:
            threshold: An n-gram is removed if removing only that n-gram increases the model's
                perplexity by a smaller fraction. Useful values are from 1e-9 to 1e-6.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            A new, smaller model.

        Raises:
            ValueError: The model uses stupid back-off, whose scores are not probabilities.
        """
        threshold = validate_float("threshold", threshold, allow_zero=True)
        return type(self)(self._native.prune(threshold, Job(threads, progress)))

    def export(
        self,
        path: StrPath,
        format: NgramFormat = "arpa",
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Writes the model as ARPA or as a KenLM binary file. Neither records preprocessing.

        Args:
            path: The file to write. An ARPA file is compressed if its extension names a compression
                format.
            format: "arpa", or "kenlm" for KenLM's probing layout.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Raises:
            ValueError: The format cannot represent one of the tokens, or `format` is "kenlm" and
                the model has order 1.
        """
        job = Job(threads, progress, self._memory)
        if validate_choice("format", format, get_choices(NgramFormat)) == "arpa":
            self._native.write_arpa(path, job)
        else:
            _core.BinaryModel.build_probing(self._native, job).export(path, job)
        self._warn_if_preprocessing_is_lost()

    def compact(
        self, bits: int | None = None, *, threads: int | None = None, progress: bool | None = None
    ) -> CompactLM:
        """Converts the model to a bit-packed trie, which is smaller but slower.

        Args:
            bits: Quantizes each probability and back-off weight above the unigrams to this many
                bits, from 2 to 20. None keeps the exact values.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            The model in KenLM's trie layout.

        Raises:
            ValueError: The model has order 1, or a token contains a NUL character.
        """
        bits = None if bits is None else validate_int("bits", bits, 2, 20)
        job = Job(threads, progress, self._memory)
        return CompactLM(_core.BinaryModel.build_trie(self._native, bits, job))

    def __repr__(self) -> str:
        smoothing = self.options.get("smoothing", "back-off")
        return f"<NgramLM of order {self.order}, {smoothing}: {format_sizes(self.sizes)}>"

    def _check_normalized(self) -> None:
        self._native.check_normalized()


def reject_counting_options(names: Iterable[str]) -> None:
    """Raises `ValueError` for the first of `names`, which are options that existing counts fix."""
    for name in names:
        raise ValueError(
            Message(
                t"the counts already have an order, a tokenizer and a vocabulary; "
                t"set {Parameter(name)} when counting"
            )
        )
