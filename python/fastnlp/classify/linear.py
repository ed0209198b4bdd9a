"""The linear model that naive Bayes and logistic regression share."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _core
from .._internal.job import Job
from .._internal.labels import format_labels, resolve_labeled_corpus
from .._internal.sources import Source, as_csr_arrays
from .._internal.specs import CsrArrays, SourceSpec
from .._internal.validation import validate_int
from ..features import (
    FeatureExtractor,
    FeatureOptions,
    Vectorizer,
    Weighting,
    make_feature_extractor,
)
from ..messages import Message, Parameter
from .base import Classifier, FeatureMatrix

if TYPE_CHECKING:
    from .._internal.arrays import FloatArray


class TextInput(NamedTuple):
    """Training texts, and how to extract their features."""

    sources: Iterable[SourceSpec]
    extractor: FeatureExtractor


class MatrixInput(NamedTuple):
    """Training features that the user computed."""

    matrix: CsrArrays


type TrainingInput = TextInput | MatrixInput


def resolve_training_input(
    source: Source | FeatureMatrix,
    labels: Iterable[object] | None,
    label: str | int | None,
    weighting: Weighting,
    features: FeatureOptions,
) -> tuple[TrainingInput, list[str] | None]:
    """Returns the training records, and their labels unless a file supplies those."""
    if (matrix := as_csr_arrays(source)) is None:
        corpus = resolve_labeled_corpus(source, labels, label)
        extractor = make_feature_extractor(weighting, **features)
        return TextInput(corpus.sources, extractor), corpus.labels
    if labels is None:
        raise ValueError(
            Message(t"{Parameter('labels')} is required when the source is a feature matrix")
        )
    if features:
        option = Parameter(next(iter(features)))
        raise ValueError(Message(t"{option} does not apply to a feature matrix"))
    return MatrixInput(matrix), format_labels(labels)


class LinearClassifier(Classifier, native=_core.LinearClassifier):
    """A softmax over weighted features: the base class of `NaiveBayes` and `LogisticRegression`.

    A model that was trained on a matrix takes matrices instead of texts.

    Args:
        native: The extension module's model.
    """

    _export_advice = "its weights and bias are NumPy arrays"

    def __init__(self, native: _core.LinearClassifier) -> None:
        super().__init__(native.to_classifier())
        self._native = native

    @functools.cached_property
    def vectorizer(self) -> Vectorizer | None:
        """The vectorizer that computes the features, or None if the model takes matrices."""
        native = self._native.vectorizer
        return None if native is None else Vectorizer(native)

    @property
    def bias(self) -> FloatArray:
        """The bias of each label.

        Logistic regression with two labels has only the second label's; the first's score is 0.
        """
        import numpy as np

        return np.asarray(self._native.bias)

    @property
    def weights(self) -> FloatArray:
        """The weights, with a row for each feature and a column for each element of `bias`."""
        import numpy as np

        return np.asarray(self._native.weights).reshape(-1, len(self.bias))

    def top_features(self, label: str, k: int = 10) -> list[tuple[str, float]]:
        """Finds the features that most favor a label.

        Args:
            label: One of `labels`.
            k: The maximum number of features.

        Returns:
            (feature, weight) pairs, largest first. A weight is relative to the mean over labels.

        Raises:
            ValueError: `label` is not one of `labels`.
        """
        label_index = self._get_label_index(label)
        weights = self.weights
        if weights.shape[1] == 1:
            centered_weights = weights[:, 0] * (label_index - 0.5)
        else:
            centered_weights = weights[:, label_index] - weights.mean(axis=1)
        columns = _core.select_top_k(centered_weights, validate_int("k", k, 0))
        vectorizer = self._native.vectorizer
        names = vectorizer.get_column_names(columns) if vectorizer else map(str, columns)
        return list(zip(names, centered_weights[columns].tolist(), strict=True))

    def __repr__(self) -> str:
        return "<{} of {labels} labels and {features:,} features>".format(
            type(self).__name__, **self._get_sizes()
        )

    def _predict_matrix(self, matrix: CsrArrays, job: Job) -> FloatArray:
        return self._native.predict_matrix(matrix, job)

    def _get_sizes(self) -> dict[str, Any]:
        return {"labels": len(self.labels), "features": len(self.weights)}
