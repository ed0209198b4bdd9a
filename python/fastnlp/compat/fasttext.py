"""A replacement for the classifiers of the `fasttext` module.

Import it with `from fastnlp.compat import fasttext`. It reproduces fastText's results exactly: a
literal `</s>` ends a text, and 1e-5 is added to probabilities.
"""

from __future__ import annotations

import sys
import types
from typing import TYPE_CHECKING, Any, overload

from .. import classify, loading
from .._internal.job import Job
from .._internal.specs import ItemsSpec
from .._internal.typing import StrPath
from ..corpus import Corpus
from ..vectors import WordVectors

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .._internal.arrays import FloatArray

#: The options of `train_supervised`, in their positional order.
_DEFAULT_OPTIONS: dict[str, Any] = {
    "input": None,
    "lr": 0.1,
    "dim": 100,
    "ws": 5,
    "epoch": 5,
    "minCount": 1,
    "minCountLabel": 0,
    "minn": 0,
    "maxn": 0,
    "neg": 5,
    "wordNgrams": 1,
    "loss": "softmax",
    "bucket": 2_000_000,
    "thread": None,
    "lrUpdateRate": 100,
    "t": 1e-4,
    "label": "__label__",
    "verbose": 2,
    "pretrainedVectors": "",
    "seed": 0,
}
_OPTION_ALIASES = {
    "min_count": "minCount",
    "word_ngrams": "wordNgrams",
    "lr_update_rate": "lrUpdateRate",
    "label_prefix": "label",
    "pretrained_vectors": "pretrainedVectors",
}


def _load_classifier(path: StrPath) -> classify.FastText:
    """Like fastText, raises `ValueError` for a file that cannot be opened."""
    try:
        model = loading.load(path)
    except OSError as error:
        raise ValueError(f"{path} cannot be opened for loading: {error.strerror}") from error
    if not isinstance(model, classify.FastText):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a fastText classifier")
    return model


class _FastText:
    """A classifier with the methods of fastText's model class.

    Args:
        model_path: A `.bin` or `.ftz` file, or a `fastnlp.FastText` or its file.
    """

    def __init__(self, model_path: StrPath | classify.FastText) -> None:
        if isinstance(model_path, classify.FastText):
            self._model = model_path
        else:
            self._model = _load_classifier(model_path)
        self._native = self._model._native

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,)

    @overload
    def predict(
        self, text: str, k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> tuple[tuple[str, ...], NDArray[np.float64]]: ...
    @overload
    def predict(
        self, text: list[str], k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> tuple[list[list[str]], list[FloatArray]]: ...
    def predict(
        self,
        text: str | list[str],
        k: int = 1,
        threshold: float = 0.0,
        on_unicode_error: str = "strict",
    ) -> tuple[Any, Any]:
        """Predicts the most probable labels.

        Args:
            text: One line, or a list of lines.
            k: The maximum number of labels per line, or -1 for all.
            threshold: The minimum probability of a returned label.
            on_unicode_error: Ignored.

        Returns:
            The labels and their probabilities. For a list of lines, a list of each.

        Raises:
            ValueError: A text contains a line feed, or `k` is invalid.
        """
        if k < 1:
            if k != -1:
                raise ValueError(f"k must be at least 1, or -1 for every label, not {k}")
            k = sys.maxsize
        if not isinstance(text, list):
            if "\n" not in text:
                return self._native.predict_top_k(text, k, threshold)
        elif not any("\n" in line for line in text):
            job = Job(progress=False)
            return self._native.predict_top_k_batch([ItemsSpec(text)], k, threshold, job)
        raise ValueError("predict takes one line at a time; replace each line feed by a space")

    def get_labels(self, *, on_unicode_error: str = "strict") -> list[str]:
        """Returns the labels, with their prefix. `on_unicode_error` is ignored."""
        return self._native.prefixed_labels

    def get_words(self, *, on_unicode_error: str = "strict") -> list[str]:
        """Returns the words that have a vector. `on_unicode_error` is ignored."""
        return list(self._model.vocabulary)

    labels = property(get_labels)
    words = property(get_words)

    def get_dimension(self) -> int:
        """Returns the vector dimension."""
        return self._native.dim

    def is_quantized(self) -> bool:
        """Returns whether the model came from a quantized file."""
        return self._native.is_quantized

    def get_word_vector(self, word: str) -> FloatArray:
        """Returns the mean of the vectors of `word` and of its subwords."""
        return self._native.embed_word(word)

    def get_sentence_vector(self, text: str) -> FloatArray:
        """Returns the mean of the vectors of the features of `text`."""
        return self._native.embed_text(text, True)

    def test(self, path: StrPath, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        """Evaluates the model on a labeled file.

        Args:
            path: A file of lines with `__label__` tokens.
            k: The maximum number of labels to predict per line, or -1 for all.
            threshold: The minimum probability of a predicted label.

        Returns:
            The number of lines with a known label, the precision at `k` and the recall at `k`.
        """
        known_labels = set(self.labels)
        line_count = correct_count = predicted_count = expected_count = 0
        for line in map(str, Corpus(path, format="lines", errors="replace")):
            if expected := known_labels.intersection(line.split()):
                predicted, _ = self.predict(line, k, threshold)
                line_count += 1
                correct_count += len(expected.intersection(predicted))
                predicted_count += len(predicted)
                expected_count += len(expected)
        precision = correct_count / max(predicted_count, 1)
        recall = correct_count / max(expected_count, 1)
        return line_count, precision, recall

    def save_model(self, path: StrPath) -> None:
        """Writes the model to `path` in fastText's format."""
        self._model.export(path)


def load_model(path: StrPath) -> _FastText:
    """Loads a classifier.

    Args:
        path: A supervised `.bin` or `.ftz` file, or the file of a `fastnlp.FastText`.

    Returns:
        The model.

    Raises:
        ValueError: The file cannot be opened, or is not a fastText classifier.
    """
    return _FastText(path)


def train_supervised(*args: Any, **kwargs: Any) -> _FastText:
    """Trains a classifier with fastText's options. The result does not depend on `thread`.

    Args:
        *args: fastText's options in its order, starting with `input`.
        **kwargs: fastText's options by name. `loss="ns"` is trained as "ova". `ws`, `neg`,
            `lrUpdateRate` and `t` are ignored.

    Returns:
        The trained model.

    Raises:
        TypeError: An option is not supported.
        ValueError: `input` is missing, or `minCountLabel` exceeds 1.
    """
    arguments = dict(zip(_DEFAULT_OPTIONS, args, strict=False))
    arguments |= {_OPTION_ALIASES.get(name, name): value for name, value in kwargs.items()}
    if unknown_names := arguments.keys() - _DEFAULT_OPTIONS.keys():
        raise TypeError(f"train_supervised has no option {', '.join(sorted(unknown_names))} here")
    options = types.SimpleNamespace(**_DEFAULT_OPTIONS | arguments)
    if options.input is None:
        raise ValueError("train_supervised needs an input file")
    if options.minCountLabel > 1:
        raise ValueError(
            f"minCountLabel must be at most 1, not {options.minCountLabel}; every label is kept"
        )
    vectors_path = options.pretrainedVectors
    model = classify.FastText.train(
        Corpus(options.input, format="lines", errors="replace"),
        label=options.label,
        dim=options.dim,
        epochs=options.epoch,
        learning_rate=options.lr,
        ngrams=max(options.wordNgrams, 1),
        char_ngrams=(max(options.minn, 1), options.maxn) if options.maxn else None,
        buckets=max(options.bucket, 1),
        loss="ova" if options.loss in ("ns", "one-vs-all") else options.loss,
        min_count=max(options.minCount, 1),
        vectors=WordVectors.load(vectors_path) if vectors_path else None,
        tokenizer="whitespace",
        lowercase=False,
        seed=options.seed,
        threads=options.thread or None,
        progress=None if options.verbose > 1 else False,
    )
    return _FastText(model)


def eprint(*args: Any, **kwargs: Any) -> None:
    """Does nothing. Programs replace this function to silence fastText.

    Args:
        *args: Ignored.
        **kwargs: Ignored.
    """


#: Programs refer to the model class as `fasttext.FastText._FastText`.
FastText = sys.modules[__name__]
