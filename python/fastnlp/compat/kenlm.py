"""A drop-in replacement for the `kenlm` module: `from fastnlp.compat import kenlm`.

Scores are log10 probabilities, and have the same bits as those of `kenlm`.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from .. import _core
from .._core import State
from .._internal.job import Job
from ..lm import CompactLM, NgramLM
from ..loading import load

__all__ = [
    "ARPALoadComplain",
    "Config",
    "FullScoreReturn",
    "LanguageModel",
    "LoadMethod",
    "Model",
    "State",
]


class LoadMethod:
    """The values of `Config.load_method`.

    A binary file is memory-mapped with any of them, so that processes share it.
    """

    LAZY, POPULATE_OR_LAZY, POPULATE_OR_READ, READ, PARALLEL_READ = range(5)


class ARPALoadComplain:
    """The values of `Config.arpa_complain`."""

    ALL, EXPENSIVE, NONE = range(3)


@dataclass
class Config:
    """The options of loading a model.

    Attributes:
        load_method: A `LoadMethod`. It is accepted for compatibility and has no effect.
        show_progress: Whether loading may show a progress bar on a terminal.
        arpa_complain: An `ARPALoadComplain`. It is accepted for compatibility and has no effect.
    """

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    """The score of one word.

    Attributes:
        log_prob: The log10 probability.
        ngram_length: The length of the longest n-gram that matched.
        oov: Whether the word is out of vocabulary.
    """

    log_prob: float
    ngram_length: int
    oov: bool


class Model(_core.KenlmModel):
    """An n-gram model with the interface of `kenlm.Model`.

    Text is split at white space, and no other preprocessing is applied.

    Args:
        path: A KenLM binary file, an ARPA file, or a saved `NgramLM` or `CompactLM`.
        config: The options of loading. None uses the defaults.

    Attributes:
        path: The absolute path of the file, as bytes.

    Raises:
        OSError: The file cannot be read, or it is not an n-gram model.
    """

    path: bytes

    def __new__(cls, path: str | bytes | os.PathLike[str], config: Config | None = None) -> Self:
        """Loads the model, which the native base class needs at construction."""
        progress = None if config is None or config.show_progress else False
        try:
            model = load(os.fsdecode(path), progress=progress)
            if isinstance(model, NgramLM):
                native = _core.BinaryModel.build_probing(model._native, Job(progress=progress))
            elif isinstance(model, CompactLM):
                native = model._native
            else:
                raise ValueError(f"it holds a {type(model).__name__}")
        except ValueError as error:
            raise OSError(f"Cannot read model {os.fsdecode(path)!r} ({error})") from error
        self = super().__new__(cls, native)
        self.path = os.path.abspath(os.fsencode(path))  # noqa: PTH100
        return self

    def __init__(self, path: str | bytes | os.PathLike[str], config: Config | None = None) -> None:
        """Accepts the arguments of `__new__`, so that a subclass can forward them."""

    def perplexity(self, sentence: str | bytes) -> float:
        """Computes the perplexity of one sentence.

        Args:
            sentence: Words separated by white space, without `<s>` and `</s>`.

        Returns:
            The perplexity of its words and `</s>`.
        """
        words = (sentence.encode() if isinstance(sentence, str) else sentence).split()
        return float(10.0 ** (-self.score(sentence) / (len(words) + 1)))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Scores each token of a sentence.

        Args:
            sentence: Words separated by white space.
            bos: Whether `<s>` precedes the sentence.
            eos: Whether `</s>` follows the sentence and is scored.

        Yields:
            The token's log10 probability, the length of the longest n-gram that matched, and
            whether the token is out of vocabulary.
        """
        yield from self._full_scores(sentence, bool(bos), bool(eos))

    def NullContextWrite(self, state: State) -> None:
        """Sets a state to the empty context.

        Args:
            state: The state to overwrite.
        """
        state.__setstate__(([],))

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        """Scores one word after a state.

        Args:
            in_state: The context of `word`.
            word: The word to score.
            out_state: Receives the context of the next word. It may be `in_state`.

        Returns:
            The log10 probability, the matched n-gram length and the out-of-vocabulary flag.
        """
        return FullScoreReturn(*self._base_full_score(in_state, word, out_state))

    def __repr__(self) -> str:
        return f"<Model from {os.fsencode(Path(os.fsdecode(self.path)).name)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the model as its path."""
        return Model, (self.path,)


class LanguageModel(Model):
    """The former name of `Model` in the `kenlm` module."""
