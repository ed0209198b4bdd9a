"""The log-linear language model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from .. import _core
from .._internal.job import Job
from .._internal.sources import Source
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import validate_lbfgs_options
from .._preprocessor import TokenizerOption
from .counts import NgramCounts
from .native import NativeLM
from .ngram import NgramFormat, NgramLM, reject_counting_options

if TYPE_CHECKING:
    from concurrent.futures import Executor


class CountingOptions(TypedDict, total=False):
    """The parameters of `NgramCounts.train` that `LogLinearLM.train` forwards."""

    tokenizer: TokenizerOption
    lowercase: bool
    min_count: int
    vocab_size: int | None
    vocabulary: StrPath | Iterable[str] | None
    temp_dir: StrPath | None
    executor: Executor | None


class LogLinearLM(NativeLM, kind="loglinear-lm", native=_core.NgramModel):
    """Multinomial logistic regression of the next word on its history.

    There is one indicator feature for each n-gram of the corpus. It is active for the n-gram's last
    word if the history ends with the n-gram's context.

    Examples:
        >>> import fastnlp
        >>> lm = fastnlp.LogLinearLM.train(["the cat sat"] * 20, order=2)
        >>> lm.generate("the", temperature=0)
        'the cat sat'
    """

    def __init__(self, native: _core.NgramModel) -> None:
        super().__init__(native.to_predictor())
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source | NgramCounts,
        *,
        order: int | None = None,
        l1: float = 0.5,
        l2: float = 0.08,
        iterations: int = 500,
        tolerance: float = 1e-3,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **counting_options: Unpack[CountingOptions],
    ) -> Self:
        """Trains a model by L-BFGS with the exact softmax.

        Args:
            source: A path, a glob, a `Corpus`, texts, token lists or a column of strings, with one
                sentence in each record; or counts, which fix the order, the preprocessing and the
                vocabulary.
            order: The length of the longest n-grams, from 1 to 64. None means 3, or the order of
                the counts.
            l1: The coefficient of L1 regularization, which is added to the summed loss.
            l2: The coefficient of L2 regularization, which is added to the summed loss.
            iterations: The maximum number of iterations.
            tolerance: Training stops when ten iterations reduce the loss by less than this
                fraction.
            memory: The memory budget, in bytes or as a size such as "2GB". None means half of the
                machine's or container's memory. The weights must fit in it.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.
            **counting_options: `tokenizer`, `lowercase`, `min_count`, `vocab_size`, `vocabulary`,
                `temp_dir` and `executor`, as for `NgramCounts.train`.

        Returns:
            The model.

        Raises:
            ValueError: An option is invalid or conflicts with the counts, the corpus has no tokens,
                or the weights do not fit in `memory`.
        """
        lbfgs_options = validate_lbfgs_options(l1, l2, iterations, tolerance)
        if isinstance(source, NgramCounts):
            counts = source
            reject_counting_options(counting_options)
            if order not in (None, counts.order):
                reject_counting_options(["order"])
        else:
            counts = NgramCounts.train(
                source,
                order=3 if order is None else order,
                memory=memory,
                threads=threads,
                progress=progress,
                **counting_options,
            )
        return cls(counts._native.fit_loglinear(lbfgs_options, Job(threads, progress, memory)))

    @property
    def history(self) -> list[float]:
        """The regularized loss per token, at the start and after each iteration."""
        _lbfgs_options, losses = self.options["loglinear"]
        return list(losses)

    def to_ngram(self) -> NgramLM:
        """Converts the model to back-off form.

        Returns:
            An n-gram model with exactly the same probabilities.
        """
        return NgramLM(self._native)

    def export(
        self,
        path: StrPath,
        format: NgramFormat = "arpa",
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Writes the equivalent back-off model, as `NgramLM.export` does.

        Args:
            path: The file to write.
            format: "arpa", or "kenlm" for KenLM's probing layout.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.
        """
        self.to_ngram().export(path, format, threads=threads, progress=progress)

    def __repr__(self) -> str:
        sizes = self._native.get_sizes()
        return f"<LogLinearLM of order {len(sizes)}: {sum(sizes):,} features>"

    def _get_sizes(self) -> dict[str, Any]:
        return {"ngrams": self._native.get_sizes()}

    def _to_archive(self) -> _core.ModelArchive:
        return self._native.to_archive().with_kind(self._kind)
