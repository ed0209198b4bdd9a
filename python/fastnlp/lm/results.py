"""The result types of scoring."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Evaluation:
    """A model's fit to a corpus.

    Attributes:
        perplexity: The perplexity of all predicted tokens.
        perplexity_without_oov: The perplexity of the tokens that are in the vocabulary.
        log_prob: The natural log probability of the corpus.
        records: The number of records that were scored.
        tokens: The number of predicted tokens, including the `</s>` of each record.
        oov: The number of tokens that are out of vocabulary.
    """

    perplexity: float
    perplexity_without_oov: float
    log_prob: float
    records: int
    tokens: int
    oov: int


@dataclass(frozen=True)
class RecordScores:
    """Arrays with one element for each record.

    Attributes:
        log_prob: The natural log probability, or NaN for a skipped record.
        tokens: The number of predicted tokens, or 0 for a skipped record.
        oov: The number of tokens that are out of vocabulary.
    """

    log_prob: NDArray[np.float64]
    tokens: NDArray[np.int64]
    oov: NDArray[np.int64]

    @property
    def perplexity(self) -> NDArray[np.float64]:
        """The perplexity of each record, or NaN if it has no predicted tokens."""
        import numpy as np

        with np.errstate(all="ignore"):
            return np.exp(-self.log_prob / self.tokens)


@dataclass(frozen=True)
class TokenScores[Floats, Orders, Flags]:
    """One element for each predicted token, in arrays for a text and in `Ragged`s for a source.

    Attributes:
        log_probs: The natural log probability.
        orders: The length of the longest n-gram that matched.
        oov: Whether the token is out of vocabulary.
    """

    log_probs: Floats
    orders: Orders
    oov: Flags
