"""word2vec: skip-gram and CBOW."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, Self

from .. import _core
from .._internal.job import Job, emit_notice
from .._internal.sources import Source, resolve_training_corpus
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import (
    get_choices,
    validate_choice,
    validate_float,
    validate_int,
    validate_signed_float,
)
from .._preprocessor import TokenizerOption, get_model_tokenizer, make_preprocessor
from ..messages import Message, Parameter
from .base import WordVectors
from .options import MAX_DIM, validate_context_options

if TYPE_CHECKING:
    from .._core._vectors import Word2VecTrainingOptions

type Architecture = Literal["skipgram", "cbow"]
type Loss = Literal["negative", "hierarchical", "softmax"]

#: With fewer tokens than this over all epochs, a notice recommends more epochs.
_MIN_TRAINING_TOKENS = 1_000_000


class Word2Vec(WordVectors, kind="word2vec"):
    """Vectors that are trained to predict words from their neighbors (Mikolov et al. 2013).

    Examples:
        >>> import fastnlp
        >>> texts = ["cats eat raw fish", "dogs eat raw meat", "cars need fuel"] * 200
        >>> vectors = fastnlp.Word2Vec.train(texts, dim=8, window=1, sample=0, epochs=10)
        >>> [word for word, _ in vectors.most_similar("cats", k=1)]
        ['dogs']
    """

    @classmethod
    def train(
        cls,
        source: Source,
        *,
        model: Architecture = "skipgram",
        dim: int = 100,
        window: int | None = 5,
        negative: int = 5,
        sample: float = 1e-4,
        min_count: int = 5,
        epochs: int = 5,
        loss: Loss = "negative",
        dynamic_window: bool = True,
        noise_exponent: float = 0.75,
        learning_rate: float = 0.025,
        min_learning_rate: float = 0.0001,
        base: Word2Vec | None = None,
        tokenizer: TokenizerOption = "whitespace",
        lowercase: bool = False,
        seed: int = 0,
        lanes: int = 8,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Trains vectors on a corpus. The result does not depend on `threads`.

        Args:
            source: A path, a `Corpus`, or an iterable of texts or of token lists.
            model: "skipgram" or "cbow".
            dim: The number of dimensions.
            window: The maximum number of neighbors on each side of a word, or None for its entire
                record.
            negative: The number of negative samples for each prediction.
            sample: The subsampling threshold. Words that make up a larger fraction of the text are
                randomly dropped. 0 keeps every token.
            min_count: Rarer words are removed before windows are applied.
            epochs: The number of passes over the corpus.
            loss: "negative" for negative sampling, "hierarchical" for the hierarchical softmax, or
                "softmax" for the exact softmax, which supports up to 20,000 words.
            dynamic_window: Whether the size of each window is drawn from 1 to `window`.
            noise_exponent: Negative samples are drawn in proportion to their counts to this power.
            learning_rate: The initial learning rate. It decays with the square of the progress.
            min_learning_rate: The final learning rate.
            base: A model to continue training, or None. Its `model`, `dim`, `loss`, `tokenizer` and
                `lowercase` are kept. New words are added, unless the loss is hierarchical.
            tokenizer: How text is split: "whitespace", "words", "chars" or a `Tokenizer`.
            lowercase: Whether to convert text to lowercase.
            seed: The random seed.
            lanes: The number of partitions that are trained in parallel, up to 32. It limits the
                number of threads, and it affects the result.
            memory: The memory budget, such as "2GB". None means half of the machine's memory.
            temp_dir: The directory for the encoded corpus, if that exceeds an eighth of `memory`.
                None uses the system's.
            threads: The maximum number of threads. None uses every core.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The trained vectors.

        Raises:
            TypeError: `base` is not a `Word2Vec`.
            ValueError: An option is out of range or conflicts with `base`, the corpus has too few
                words, the matrices do not fit in `memory`, or training diverges.
        """
        job = Job(threads, progress, memory, temp_dir)
        if base is not None:
            if not isinstance(base, Word2Vec):
                actual = type(base).__name__
                raise TypeError(Message(t"{Parameter('base')} must be a Word2Vec, not a {actual}"))
            model, dim, loss, tokenizer, lowercase = base._inherit_options(
                model=model, dim=dim, loss=loss, tokenizer=tokenizer, lowercase=lowercase
            )
        learning_rate = validate_float("learning_rate", learning_rate, max_value=1e6)
        min_learning_rate = validate_float("min_learning_rate", min_learning_rate, allow_zero=True)
        context = validate_context_options(window, dynamic_window, sample, min_count, seed)
        training: Word2VecTrainingOptions = {
            "model": validate_choice("model", model, get_choices(Architecture)),
            "loss": validate_choice("loss", loss, get_choices(Loss)),
            "dim": validate_int("dim", dim, 1, MAX_DIM),
            "negative": validate_int("negative", negative, 1, 1000),
            "noise_exponent": validate_signed_float("noise_exponent", noise_exponent, 4),
            "epochs": validate_int("epochs", epochs, 1, 10**6),
            "learning_rate": learning_rate,
            "min_learning_rate": min(min_learning_rate, learning_rate),
            "lanes": validate_int("lanes", lanes, 1, 32),
        }
        preprocessor = make_preprocessor(tokenizer, lowercase)
        native_base = None if base is None else base._native
        native = _core.Vectors.train_word2vec(
            resolve_training_corpus(source), preprocessor, context, training, native_base, job
        )
        if base is None and epochs * native.token_count < _MIN_TRAINING_TOKENS:
            recommended = Parameter("epochs", math.ceil(_MIN_TRAINING_TOKENS / native.token_count))
            emit_notice(
                Message(
                    t"the text has only {native.token_count:,} tokens, so the vectors are "
                    t"undertrained; try {recommended}"
                )
            )
        return cls(native)

    @property
    def losses(self) -> list[float]:
        """The mean loss per prediction in each epoch, in nats. It is NaN if an epoch made none."""
        return [math.nan if loss is None else loss for loss in self.options["losses"]]

    def _inherit_options(self, **arguments: object) -> list[Any]:
        """Returns this model's value of each argument, which must equal that or its default."""
        stored = self.options | {"tokenizer": get_model_tokenizer(self)}
        defaults = Word2Vec.train.__kwdefaults__ or {}
        for name, value in arguments.items():
            if value not in (stored[name], defaults[name]):
                raise ValueError(
                    Message(
                        t"{Parameter('base')} has {Parameter(name, stored[name])}, "
                        t"which cannot be changed to {value!r}"
                    )
                )
        return [stored[name] for name in arguments]
