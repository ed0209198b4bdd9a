"""Logistic regression."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, Self, Unpack

from .. import _core
from .._internal.job import Job
from .._internal.labels import ClassWeight, make_targets
from .._internal.sources import Source
from .._internal.typing import ByteSize, StrPath
from .._internal.validation import (
    get_choices,
    validate_choice,
    validate_int,
    validate_lbfgs_options,
)
from ..features import FeatureOptions, Weighting
from .base import FeatureMatrix
from .linear import LinearClassifier, resolve_training_input

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._core._classify import LogisticOptions

type Algorithm = Literal["auto", "lbfgs", "sgd"]


class LogisticRegression(LinearClassifier, kind="logistic-regression"):
    """Multinomial logistic regression, usually the most accurate of the non-neural classifiers.

    Examples:
        >>> import fastnlp
        >>> texts = ["a fine film", "dull and long", "fine acting"]
        >>> model = fastnlp.LogisticRegression.train(texts, ["pos", "neg", "pos"])
        >>> model.predict("rather dull")
        'neg'
        >>> [feature for feature, weight in model.top_features("pos", k=1)]
        ['fine']
    """

    @classmethod
    def train(
        cls,
        source: Source | FeatureMatrix,
        labels: Iterable[object] | None = None,
        *,
        label: str | int | None = None,
        weighting: Weighting = "tfidf",
        l1: float = 0,
        l2: float = 0.05,
        algorithm: Algorithm = "auto",
        iterations: int = 1000,
        tolerance: float = 0.01,
        epochs: int = 10,
        weights: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        seed: int = 0,
        memory: ByteSize | None = None,
        temp_dir: StrPath | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **features: Unpack[FeatureOptions],
    ) -> Self:
        """Trains a model by minimizing the summed loss plus `l1 * |w| + l2 * |w|^2`.

        Args:
            source: A labeled file, or texts or a dense or sparse matrix if `labels` is set. A
                `str` is a path.
            labels: The label of each record. None reads the labels from the file.
            label: The column or field of the labels in the file, or their prefix in plain lines.
                None detects it.
            weighting: "counts", "binary" or "tfidf", as in `Vectorizer.train`.
            l1: The strength of L1 regularization.
            l2: The strength of L2 regularization. scikit-learn's `C` is `1 / (2 * l2)`.
            algorithm: "lbfgs"; "sgd", which streams the rows from disk if necessary; or "auto",
                which selects L-BFGS if it fits in `memory`.
            iterations: The maximum number of L-BFGS iterations.
            tolerance: L-BFGS stops when ten iterations lower the loss by less than this fraction.
            epochs: The number of SGD passes over the records.
            weights: The sample weight of each record. None gives each the weight 1.
            class_weight: "balanced" gives every class the same total weight. A mapping has a
                factor for each label. None leaves the weights unchanged.
            seed: The seed with which SGD shuffles the records.
            memory: The memory budget, in bytes or as a size such as "4GB". None uses the default.
            temp_dir: The directory for rows that exceed `memory`. None uses the system's.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **features: The feature options of `Vectorizer.train`.

        Returns:
            The trained model.

        Raises:
            ValueError: An option or a label is invalid, there are fewer than two classes, or the
                weights exceed `memory`.
        """
        options: LogisticOptions = {
            "algorithm": validate_choice("algorithm", algorithm, get_choices(Algorithm)),
            **validate_lbfgs_options(l1, l2, iterations, tolerance),
            "epochs": validate_int("epochs", epochs, 1, 1_000_000),
            "seed": validate_int("seed", seed, 0),
        }
        input, record_labels = resolve_training_input(source, labels, label, weighting, features)
        job = Job(threads, progress, memory, temp_dir)
        targets = make_targets(record_labels, weights, class_weight)
        classifier = cls(_core.LinearClassifier.train_logistic(input, targets, options, job))
        classifier._warn_of_similar_labels()
        return classifier

    @property
    def history(self) -> list[float]:
        """The regularized loss at the start and after each L-BFGS iteration, or of each epoch."""
        return list(self.options["history"])
