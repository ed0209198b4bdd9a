"""Estimators for scikit-learn's `Pipeline`, `clone` and `GridSearchCV`.

The parameters of each are the options of its model's `train`. It stores the model as `model_`.
"""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted
except ImportError as error:
    raise ImportError("these estimators need fastnlp-rs[scikit-learn]") from error

from .. import classify
from ..features import make_feature_extractor

#: The keyword parameters of `train` that describe the data, and so belong to `fit`.
_DATA_PARAMETERS = ("label", "weights")


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Derives an estimator's parameters from the signature of its model's `train`."""

    _model_class: ClassVar[Any]
    _defaults: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, model_class: Any = None) -> None:
        super().__init_subclass__()
        if model_class is None:
            return
        parameters = dict(inspect.signature(model_class.train).parameters)
        if "features" in parameters:
            parameters = {**inspect.signature(make_feature_extractor).parameters, **parameters}
        cls._model_class = model_class
        cls._defaults = {
            name: parameter.default
            for name, parameter in parameters.items()
            if parameter.kind == parameter.KEYWORD_ONLY and name not in _DATA_PARAMETERS
        }

    def __init__(self, **options: Any) -> None:
        if unknown_names := sorted(options.keys() - self._defaults.keys()):
            raise TypeError(f"{type(self).__name__} has no option {', '.join(unknown_names)}")
        for name, value in (self._defaults | options).items():
            setattr(self, name, value)

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(cls._defaults)

    def _get_changed_options(self) -> dict[str, Any]:
        options = self.get_params(deep=False)
        return {name: value for name, value in options.items() if value != self._defaults[name]}

    def __repr__(self, *_: Any) -> str:
        options = (f"{name}={value!r}" for name, value in self._get_changed_options().items())
        return f"{type(self).__name__}({', '.join(options)})"


def _convert_records(records: Any) -> Any:
    """Converts numeric lists and data frames to an array. Texts and matrices pass through."""
    first_record = records[0] if isinstance(records, list) and records else None
    is_numeric = isinstance(first_record, list | tuple | np.ndarray) and not all(
        isinstance(value, str) for value in first_record
    )
    return np.asarray(records, float) if is_numeric or hasattr(records, "columns") else records


class Vectorizer(TransformerMixin, _Estimator, model_class=classify.Vectorizer):  # type: ignore[misc]
    """A transformer from texts to a SciPy sparse matrix.

    Args:
        **options: The keyword parameters of `fastnlp.Vectorizer.train`.

    Attributes:
        model_: The trained `fastnlp.Vectorizer`.
    """

    def fit(self, X: Iterable[str], y: object = None) -> Self:
        """Finds the features of the texts.

        Args:
            X: The texts.
            y: Ignored.

        Returns:
            This estimator.
        """
        self.model_ = self._model_class.train(X, **self._get_changed_options())
        return self

    def transform(self, X: Iterable[str]) -> Any:
        """Converts texts to rows of features.

        Args:
            X: The texts.

        Returns:
            A SciPy CSR matrix with a row for each text.
        """
        check_is_fitted(self)
        return self.model_.transform(X).to_scipy()

    def fit_transform(self, X: Iterable[str], y: object = None) -> Any:
        """Finds the features of the texts, and converts the texts to rows.

        Args:
            X: The texts. An iterator is read into a list.
            y: Ignored.

        Returns:
            A SciPy CSR matrix with a row for each text.
        """
        texts = list(X) if iter(X) is X else X
        return self.fit(texts).transform(texts)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Lists the features.

        Args:
            input_features: Ignored.

        Returns:
            The name of each column.
        """
        return np.array(self.model_.vocabulary, object)


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Trains the model.

        Args:
            X: The texts, or a feature matrix.
            y: The label of each record.
            sample_weight: The weight of each record. None gives each the weight 1.

        Returns:
            This estimator.
        """
        labels = np.asarray(y)
        self.classes_ = np.unique(labels)
        self.model_ = self._model_class.train(
            _convert_records(X), labels, weights=sample_weight, **self._get_changed_options()
        )
        return self

    def predict_proba(self, X: Any) -> Any:
        """Predicts the probability of each class.

        Args:
            X: The texts, or a feature matrix.

        Returns:
            An array of records x `classes_`.
        """
        check_is_fitted(self)
        columns = [self.model_.labels.index(str(label)) for label in self.classes_]
        return self.model_.predict_proba(_convert_records(X), threads=self.threads)[:, columns]

    def predict(self, X: Any) -> Any:
        """Predicts the most probable class.

        Args:
            X: The texts, or a feature matrix.

        Returns:
            An array with one of `classes_` for each record.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class NaiveBayes(_Classifier, model_class=classify.NaiveBayes):
    """Naive Bayes over texts or a feature matrix.

    Args:
        **options: The keyword parameters of `fastnlp.NaiveBayes.train`.

    Attributes:
        classes_: The sorted labels, with their original type.
        model_: The trained `fastnlp.NaiveBayes`.
    """


class LogisticRegression(_Classifier, model_class=classify.LogisticRegression):
    """Logistic regression over texts or a feature matrix.

    Args:
        **options: The keyword parameters of `fastnlp.LogisticRegression.train`.

    Attributes:
        classes_: The sorted labels, with their original type.
        model_: The trained `fastnlp.LogisticRegression`.
    """


class FastText(_Classifier, model_class=classify.FastText):
    """fastText's classifier over texts.

    Args:
        **options: The keyword parameters of `fastnlp.FastText.train`.

    Attributes:
        classes_: The sorted labels, with their original type.
        model_: The trained `fastnlp.FastText`.
    """
