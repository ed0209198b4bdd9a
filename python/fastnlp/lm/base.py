"""The base class of language models.

A subclass supplies the scores of a source and the distribution of the next word. Evaluation,
ranking and sampling are built on those two.
"""

from __future__ import annotations

import abc
import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, overload

from .. import _core
from .._internal.job import Job, emit_notice
from .._internal.sources import Source, Texts, resolve_corpus, resolve_texts
from .._internal.specs import SourceSpec
from .._internal.validation import validate_float, validate_int
from .._preprocessor import get_model_tokenizer
from ..model import Model
from .results import Evaluation, RecordScores, TokenScores

# NumPy takes longer to import than a small model takes to train, so methods import it.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ..ragged import Ragged

#: Receives the scores of one batch from `LanguageModel._score_source`.
type ScoresCallback = Callable[[_core.Scores], None]
type TextTokenScores = TokenScores[NDArray[np.float64], NDArray[np.uint8], NDArray[np.bool_]]
type SourceTokenScores = TokenScores[Ragged[np.float64], Ragged[np.uint8], Ragged[np.bool_]]

#: The ids of `<unk>`, `<s>` and `</s>` in every vocabulary.
UNKNOWN, START, END = 0, 1, 2

_MOSTLY_UNKNOWN_NOTICE = (
    "most of the scored text is out of vocabulary; "
    "is it tokenized and cased like the training text?"
)
#: `math.exp` overflows just above this exponent.
_MAX_EXPONENT = 709


class LanguageModel(Model):
    """The base class of models that assign probabilities to text.

    Logarithms are natural. A text is a complete sentence between `<s>` and `</s>`, unless `bos` or
    `eos` is false. As in training, either marker inside a text is dropped.

    Examples:
        >>> import fastnlp
        >>> lm = fastnlp.NgramLM.train(["a b", "a c"], order=2, smoothing="mle")
        >>> round(lm.log_prob("a b"), 3)
        -0.693
        >>> lm.next_words("", k=1)
        [('a', 1.0)]
    """

    #: An optional fast path for one short text. It returns the log probability and whether the text
    #: is mostly out of vocabulary, or None if the general path must be used.
    _score_short_text: Callable[[Source, bool, bool], tuple[float, bool] | None] = staticmethod(
        lambda *_: None
    )

    @property
    @abc.abstractmethod
    def vocabulary(self) -> Sequence[str]:
        """`<unk>`, `<s>`, `</s>`, and then the words in an unspecified order."""

    @abc.abstractmethod
    def __contains__(self, word: str) -> bool:
        """Returns whether `word` is in the vocabulary."""

    @abc.abstractmethod
    def tokenize(self, text: str | Sequence[str]) -> list[str]:
        """Applies the model's preprocessing to one text.

        Args:
            text: A text, or a sequence of tokens.

        Returns:
            The tokens that the model scores.
        """

    @abc.abstractmethod
    def _detokenize(self, tokens: list[str]) -> str:
        """Returns a text that has these `tokens`."""

    @abc.abstractmethod
    def _score_source(
        self,
        source_specs: Iterable[SourceSpec],
        bos: bool,
        eos: bool,
        callback: ScoresCallback,
        job: Job,
    ) -> None:
        """Calls `callback` with the scores of each batch, in order."""

    @abc.abstractmethod
    def _compute_distribution(self, context: list[str], bos: bool) -> NDArray[np.float32]:
        """Returns a new array with the probability of each vocabulary word after `context`."""

    def _check_normalized(self) -> None:
        """Raises `ValueError` if the model's scores are known not to be probabilities."""

    def _make_incremental_predictor(self, bos: bool) -> Callable[[list[str]], NDArray[np.float32]]:
        """Returns `_compute_distribution` as a function of a context that grows from call to call.

        A subclass can override this method to cache state between the calls.
        """
        return lambda context: self._compute_distribution(context, bos)

    def _get_preprocessing(self) -> tuple[object, bool]:
        """Returns the model's `tokenizer` and `lowercase` options."""
        return get_model_tokenizer(self), self.options["lowercase"]

    def _get_word(self, word_id: int) -> str:
        return self.vocabulary[word_id]

    def _evaluate_source(
        self,
        source_specs: Iterable[SourceSpec],
        bos: bool,
        eos: bool,
        job: Job,
        callback: Callable[[_core.Scores], object] | None = None,
    ) -> Evaluation:
        totals = _core.ScoreTotals()

        def add_batch(scores: _core.Scores) -> None:
            totals.add_scores(scores)
            if callback is not None:
                callback(scores)

        self._score_source(source_specs, bos, eos, add_batch, job)
        word_count = totals.token_count - totals.record_count * eos
        if _core.is_mostly_unknown(word_count, totals.unknown_count):
            emit_notice(_MOSTLY_UNKNOWN_NOTICE)
        known_count = totals.token_count - totals.unknown_count
        return Evaluation(
            perplexity=_compute_perplexity(totals.log_prob, totals.token_count),
            perplexity_without_oov=_compute_perplexity(totals.known_log_prob, known_count),
            log_prob=totals.log_prob,
            records=totals.record_count,
            tokens=totals.token_count,
            oov=totals.unknown_count,
        )

    @overload
    def log_prob(  # type: ignore[overload-overlap]
        self,
        text: str,
        *,
        bos: bool = ...,
        eos: bool = ...,
        threads: int | None = ...,
        progress: bool | None = ...,
    ) -> float: ...
    @overload
    def log_prob(
        self,
        text: Texts,
        *,
        bos: bool = ...,
        eos: bool = ...,
        threads: int | None = ...,
        progress: bool | None = ...,
    ) -> NDArray[np.float64]: ...
    def log_prob(
        self,
        text: Source,
        *,
        bos: bool = True,
        eos: bool = True,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> float | NDArray[np.float64]:
        """Computes the natural log probability of one text, or of each record of a source.

        Args:
            text: One text as a `str`, or a source. Pass a file as a `Path` or a `Corpus`.
            bos: Whether each text starts a sentence, so that `<s>` is its first context.
            eos: Whether each text ends a sentence, so that `</s>` is scored after it.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            A float for one text, or an array with one element for each record. A skipped record
            gets NaN.
        """
        if result := self._score_short_text(text, bos, eos):
            log_prob, is_mostly_unknown = result
            if is_mostly_unknown:
                emit_notice(_MOSTLY_UNKNOWN_NOTICE)
            return log_prob
        log_probs = self.scores(text, bos=bos, eos=eos, threads=threads, progress=progress).log_prob
        return float(log_probs[0]) if isinstance(text, str) else log_probs

    def scores(
        self,
        texts: Source,
        *,
        bos: bool = True,
        eos: bool = True,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> RecordScores:
        """Scores each record of a source.

        Args:
            texts: A source. A `str` is one text.
            bos: Whether each text starts a sentence, so that `<s>` is its first context.
            eos: Whether each text ends a sentence, so that `</s>` is scored after it.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            The log probability, perplexity, token count and unknown word count of each record.
        """
        import numpy as np

        batches = [RecordScores(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))]
        self.stream_scores(
            texts, batches.append, bos=bos, eos=eos, threads=threads, progress=progress
        )
        return RecordScores(
            np.concatenate([batch.log_prob for batch in batches]),
            np.concatenate([batch.tokens for batch in batches]),
            np.concatenate([batch.oov for batch in batches]),
        )

    def stream_scores(
        self,
        texts: Source,
        callback: Callable[[RecordScores], object],
        *,
        bos: bool = True,
        eos: bool = True,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Evaluation:
        """Scores a source one batch at a time, in constant memory.

        Args:
            texts: A source. A `str` is one text.
            callback: Is called with the scores of each batch of records, in order.
            bos: Whether each text starts a sentence, so that `<s>` is its first context.
            eos: Whether each text ends a sentence, so that `</s>` is scored after it.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            The totals over all records.
        """
        job = Job(threads, progress)

        def forward_batch(scores: _core.Scores) -> None:
            callback(RecordScores(**scores.get_record_columns()))

        return self._evaluate_source(resolve_texts(texts), bos, eos, job, forward_batch)

    @overload
    def token_scores(  # type: ignore[overload-overlap]
        self,
        text: str,
        *,
        bos: bool = ...,
        eos: bool = ...,
        threads: int | None = ...,
        progress: bool | None = ...,
    ) -> TextTokenScores: ...
    @overload
    def token_scores(
        self,
        text: Texts,
        *,
        bos: bool = ...,
        eos: bool = ...,
        threads: int | None = ...,
        progress: bool | None = ...,
    ) -> SourceTokenScores: ...
    def token_scores(
        self,
        text: Source,
        *,
        bos: bool = True,
        eos: bool = True,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> TextTokenScores | SourceTokenScores:
        """Scores each token of one text or of a source, including `</s>` if `eos` is true.

        Args:
            text: One text as a `str`, or a source. Pass a file as a `Path` or a `Corpus`.
            bos: Whether each text starts a sentence, so that `<s>` is its first context.
            eos: Whether each text ends a sentence, so that `</s>` is scored after it.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            Arrays for one text. For a source, `Ragged` arrays with one row for each record.
        """
        import numpy as np

        from ..ragged import Ragged

        batch_lengths = [np.empty(0, np.int64)]
        batches = [TokenScores(np.empty(0), np.empty(0, np.uint8), np.empty(0, np.bool_))]

        def append_batch(scores: _core.Scores) -> None:
            batch_lengths.append(scores.get_record_columns()["tokens"])
            batches.append(TokenScores(**scores.get_token_columns()))

        self._evaluate_source(resolve_texts(text), bos, eos, Job(threads, progress), append_batch)
        log_probs = np.concatenate([batch.log_probs for batch in batches])
        orders = np.concatenate([batch.orders for batch in batches])
        oov = np.concatenate([batch.oov for batch in batches])
        if isinstance(text, str):
            return TokenScores(log_probs, orders, oov)
        lengths = np.concatenate(batch_lengths)
        return TokenScores(
            Ragged.from_lengths(log_probs, lengths),
            Ragged.from_lengths(orders, lengths),
            Ragged.from_lengths(oov, lengths),
        )

    def evaluate(
        self, source: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> Evaluation:
        """Computes the perplexity of a corpus, with and without its unknown words.

        Args:
            source: The corpus, with one sentence in each record. A `str` is a path.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            The two perplexities, the log probability and the counts behind them.

        Raises:
            ValueError: The corpus has no tokens.
        """
        source_specs = resolve_corpus(source)
        evaluation = self._evaluate_source(source_specs, True, True, Job(threads, progress))
        if evaluation.tokens == evaluation.records:
            raise ValueError("the corpus is empty: it has no tokens to score")
        return evaluation

    def perplexity(
        self, source: Source, *, threads: int | None = None, progress: bool | None = None
    ) -> float:
        """Computes the perplexity of a corpus, including its unknown words.

        Args:
            source: The corpus, with one sentence in each record. A `str` is a path.
            threads: The number of threads. None uses every core that the process may use.
            progress: Whether to show a progress bar. None shows one if stderr is a terminal.

        Returns:
            The exponential of the mean negative log probability of the words and of each `</s>`.

        Raises:
            ValueError: The corpus has no tokens.
        """
        return self.evaluate(source, threads=threads, progress=progress).perplexity

    def next_words(
        self, context: str | Sequence[str] = "", k: int | None = 10, *, bos: bool = True
    ) -> list[tuple[str, float]]:
        """Finds the most probable tokens after a context. `</s>` and `<unk>` are candidates too.

        Args:
            context: The preceding text or tokens.
            k: The maximum number of results. None returns every token that is possible.
            bos: Whether `context` is the start of a sentence.

        Returns:
            Pairs of a token and its probability, from the most probable.
        """
        probabilities = self._compute_distribution(self.tokenize(context), bos)
        result_count = len(probabilities) if k is None else validate_int("k", k, 0)
        top_ids = _core.select_top_k(probabilities, result_count)
        return list(zip(map(self._get_word, top_ids), probabilities[top_ids].tolist(), strict=True))

    def generate(
        self,
        prompt: str | Sequence[str] = "",
        *,
        seed: int | None = None,
        max_tokens: int = 100,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
    ) -> str:
        """Samples the continuation of a sentence until `</s>`. `<unk>` is never sampled.

        Args:
            prompt: The start of the sentence, as a text or as tokens.
            seed: The random seed. None gives a different sample in each call.
            max_tokens: The maximum number of new tokens.
            temperature: Divides the log probabilities. 0 always selects the most probable token.
            top_k: Samples only from this many of the most probable tokens. None sets no limit.
            top_p: Samples only from the smallest set of the most probable tokens that has this
                fraction of the probability mass. It is applied after `top_k`.

        Returns:
            The prompt followed by its continuation.
        """
        temperature = validate_float("temperature", temperature, allow_zero=True)
        top_k = None if top_k is None else validate_int("top_k", top_k, 1)
        generator = random.Random(None if seed is None else validate_int("seed", seed, 0))
        top_p = validate_float("top_p", top_p, max_value=1)
        tokens = self.tokenize(prompt)
        compute_distribution = self._make_incremental_predictor(True)
        for _ in range(validate_int("max_tokens", max_tokens, 0)):
            weights = compute_distribution(tokens)
            weights[UNKNOWN] = 0
            candidate_count = (
                _compute_nucleus_size(weights, temperature, top_k, top_p) if top_p < 1 else top_k
            )
            word_id = _core.sample_index(weights, temperature, candidate_count, generator.random())
            if word_id is None or word_id == END:
                break
            tokens.append(self._get_word(word_id))
        return self._detokenize(tokens)


def _compute_nucleus_size(
    weights: NDArray[np.float32], temperature: float, top_k: int | None, top_p: float
) -> int:
    """Returns how many of the `top_k` largest weights hold `top_p` of their tempered sum."""
    import numpy as np

    ranked = np.sort(weights[weights > 0])[::-1][:top_k]
    if not temperature or not len(ranked):
        return 1
    cumulative = ((ranked / ranked[0]) ** (1 / temperature)).cumsum(dtype=float)
    return int(cumulative.searchsorted(top_p * cumulative[-1])) + 1


def _compute_perplexity(log_prob: float, token_count: int) -> float:
    if token_count == 0:
        return math.nan
    cross_entropy = -log_prob / token_count
    return math.exp(cross_entropy) if cross_entropy < _MAX_EXPONENT else math.inf
