"""The base classes of language models that the Rust core scores."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .. import _core
from .._internal.job import Job, emit_notice
from .._internal.specs import SourceSpec
from .base import LanguageModel, ScoresCallback

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class NativeLM(LanguageModel):
    """The base class of language models that are scored entirely in the Rust core."""

    def __init__(self, predictor: _core.Predictor) -> None:
        self._predictor = predictor
        self._score_short_text = predictor.score_short_text

    @functools.cached_property
    def vocabulary(self) -> Sequence[str]:
        """`<unk>`, `<s>`, `</s>`, and then the words in an unspecified order."""
        return tuple(self._predictor.list_words())

    def __contains__(self, word: str) -> bool:
        """Returns whether `word` is in the vocabulary."""
        return self._predictor.contains_word(word)

    def tokenize(self, text: str | Sequence[str]) -> list[str]:
        """Applies the model's preprocessing to one text.

        Args:
            text: A text, or a sequence of tokens.

        Returns:
            The tokens that the model scores.
        """
        return self._predictor.tokenize(text)

    def _score_source(
        self,
        source_specs: Iterable[SourceSpec],
        bos: bool,
        eos: bool,
        callback: ScoresCallback,
        job: Job,
    ) -> None:
        self._predictor.score_source(source_specs, bos, eos, callback, job)

    def _compute_distribution(self, context: list[str], bos: bool) -> NDArray[np.float32]:
        return self._predictor.compute_distribution(context[-_core.MAX_ORDER :], bos)

    def _get_word(self, word_id: int) -> str:
        return self._predictor.get_word(word_id)

    def _detokenize(self, tokens: list[str]) -> str:
        return self._predictor.detokenize(tokens)


class BackoffLM(NativeLM):
    """The base class of models that store a probability and a back-off weight for each n-gram."""

    _native: _core.NgramModel | _core.BinaryModel

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return len(self.sizes)

    @property
    def sizes(self) -> list[int]:
        """The number of n-grams of each order, starting with the unigrams."""
        return self._native.get_sizes()

    def _get_sizes(self) -> dict[str, Any]:
        return {"ngrams": self.sizes}

    def _warn_if_preprocessing_is_lost(self) -> None:
        """Emits a notice after an export, unless the model only splits at white space."""
        if self._get_preprocessing() != ("whitespace", False):
            emit_notice(
                "that format does not record how text is split and lowercased; a program that "
                "reads it must apply this model's preprocessing itself"
            )
