"""The interface of all translators. A subclass only translates a list of texts."""

import abc
import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack, overload

from .._internal.job import Job
from .._internal.sources import Source, Texts, iter_text_batches, resolve_texts
from .._internal.validation import get_choices, validate_choice
from ..bitext import Pairs, read_bitext_sides
from ..model import Model

#: The tokenizers of sacrebleu that need no download or dictionary.
type BleuTokenizer = Literal["13a", "intl", "char", "zh", "none"]

_LINE_BREAKS_TO_SPACES = str.maketrans("\r\n", "  ")
#: The number of texts that are translated per call of the callback.
_BATCH_SIZE = 4000


class _SearchOptions(TypedDict, total=False):
    beam: int
    length_penalty: float
    distortion_limit: int
    choices: int


class _TranslateOptions(_SearchOptions, total=False):
    threads: int | None
    progress: bool | None


@dataclass(frozen=True)
class TranslationScores:
    """The result of `Translator.evaluate`.

    Attributes:
        bleu: The corpus BLEU, from 0 to 100.
        chrf: The corpus chrF, from 0 to 100.
        sentences: The number of sentence pairs.
        signature: sacrebleu's description of how BLEU was computed.
    """

    bleu: float
    chrf: float
    sentences: int
    signature: str


class Translator(Model):
    """The base class of `NoisyChannel` and `Seq2Seq`.

    A `str` is one text; pass a file as a `Path` or a `Corpus`. An empty text stays empty.
    """

    # A `str` is also an iterable of texts, but the first overload takes precedence.
    @overload
    def translate(self, text: str, **options: Unpack[_TranslateOptions]) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, text: Texts, **options: Unpack[_TranslateOptions]) -> list[str]: ...
    def translate(self, text: Source, **options: Unpack[_TranslateOptions]) -> str | list[str]:
        """Translates one text, or each record of a source.

        Args:
            text: A text, an iterable of texts, a `Path` or a `Corpus`.
            **options: `beam` is the number of hypotheses, and 1 is greedy search. A `Seq2Seq`
                divides their log probabilities by their lengths to the power `length_penalty`. A
                `NoisyChannel` takes the options of its `n_best`. `threads` and `progress` are as
                in `stream`.

        Returns:
            The translation of a `str`, or a list with one translation per record.
        """
        translations: list[str] = []
        self.stream(text, translations.extend, **options)
        return translations[0] if isinstance(text, str) else translations

    def stream(
        self,
        texts: Source,
        callback: Callable[[list[str]], object],
        *,
        threads: int | None = None,
        progress: bool | None = None,
        **options: Unpack[_SearchOptions],
    ) -> None:
        """Translates a source in batches, in constant memory.

        Args:
            texts: A text, an iterable of texts, a `Path` or a `Corpus`.
            callback: Called with the translations of each batch, in order.
            threads: The number of threads. None means all cores.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **options: The search options of `translate`.
        """
        with contextlib.closing(Job(threads, progress)) as job:
            records = itertools.chain.from_iterable(iter_text_batches(resolve_texts(texts), job))
            while batch := list(itertools.islice(records, _BATCH_SIZE)):
                # Each subclass accepts a subset of the options, and rejects the others.
                translations = self._translate(batch, job, **options)  # type: ignore[misc]
                callback([text.translate(_LINE_BREAKS_TO_SPACES) for text in translations])

    def evaluate(
        self,
        bitext: Pairs,
        *,
        tokenize: BleuTokenizer = "13a",
        **options: Unpack[_TranslateOptions],
    ) -> TranslationScores:
        """Translates the sources of a bitext, and scores the results against its targets.

        Args:
            bitext: The sentence pairs.
            tokenize: How BLEU splits words: "13a", "intl", "char", "zh", or "none" for text that
                is already tokenized.
            **options: The options of `translate`.

        Returns:
            BLEU and chrF, as sacrebleu computes them.

        Raises:
            ImportError: The `bleu` extra is not installed.
            ValueError: The bitext is empty.
        """
        try:
            from sacrebleu.metrics import BLEU, CHRF
        except ImportError as error:
            raise ImportError("BLEU needs fastnlp-rs[bleu]") from error
        validate_choice("tokenize", tokenize, get_choices(BleuTokenizer))
        bleu = BLEU(force=True, tokenize=tokenize)
        sources, targets = read_bitext_sides(bitext, Job(progress=False))
        if not sources:
            raise ValueError("the bitext is empty")
        translations = self.translate(sources, **options)
        return TranslationScores(
            bleu=bleu.corpus_score(translations, [targets]).score,
            chrf=CHRF().corpus_score(translations, [targets]).score,
            sentences=len(translations),
            signature=str(bleu.get_signature()),
        )

    @abc.abstractmethod
    def _translate(self, texts: list[str], job: Job) -> list[str]:
        """Translates `texts`. A subclass adds its search options as keyword parameters."""
