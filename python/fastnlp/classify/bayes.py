"""Naive Bayes, and the mergeable counts from which it is estimated."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from .. import _core
from .._internal.distributed import map_reduce_shards, split_into_shards
from .._internal.job import Job
from .._internal.labels import ClassWeight, make_targets, validate_class_weight
from .._internal.sources import Source
from .._internal.typing import ByteSize
from .._internal.validation import get_choices, validate_choice, validate_float
from ..features import FeatureOptions
from ..messages import Message, Parameter
from ..model import Counts
from .base import FeatureMatrix
from .linear import LinearClassifier, TextInput, resolve_training_input

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from numpy.typing import ArrayLike

    from .._core._classify import NaiveBayesOptions

type EventModel = Literal["multinomial", "bernoulli", "complement"]

_MIN_SMOOTHING = 1e-10


class LabelCounts(Counts, kind="label-counts", native=_core.LabelCounts):
    """The sum of each feature under each label, from which `NaiveBayes` is estimated.

    The counts of shards merge into the counts of the whole corpus.

    Args:
        native: The extension module's counts.

    Examples:
        >>> import fastnlp
        >>> first = fastnlp.LabelCounts.train(["a fine film"], ["pos"])
        >>> second = fastnlp.LabelCounts.train(["a dull film"], ["neg"])
        >>> fastnlp.NaiveBayes.train(first + second).predict("dull")
        'neg'
    """

    _export_advice = "use save, or pass the counts to NaiveBayes.train"

    def __init__(self, native: _core.LabelCounts) -> None:
        self._native = native

    @classmethod
    def train(
        cls,
        source: Source | FeatureMatrix,
        labels: Iterable[object] | None = None,
        *,
        label: str | int | None = None,
        binary: bool | None = None,
        weights: ArrayLike | None = None,
        memory: ByteSize | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **features: Unpack[FeatureOptions],
    ) -> Self:
        """Counts the features of labeled records in one pass.

        Args:
            source: A labeled file, or texts or a matrix if `labels` is set. A `str` is a path.
            labels: The label of each record. None reads the labels from the file.
            label: The column or field of the labels in the file, or their prefix in plain lines.
                None detects it.
            binary: Whether a feature counts at most once per record. None means True for texts
                and False for a matrix.
            weights: The sample weight of each record. None gives each the weight 1.
            memory: The memory budget, in bytes or as a size such as "4GB". None uses the default.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **features: The feature options of `Vectorizer.train`. `min_count` and `max_features`
                are stored, and take effect in `NaiveBayes.train`.

        Returns:
            The counts.

        Raises:
            ValueError: An option or a label is invalid, or the counts exceed `memory`.
        """
        input, record_labels = resolve_training_input(source, labels, label, "counts", features)
        binary = isinstance(input, TextInput) if binary is None else bool(binary)
        job = Job(threads, progress, memory)
        targets = make_targets(record_labels, weights, None)
        return cls(_core.LabelCounts.train(input, targets, binary, job))

    @classmethod
    def merge(cls, parts: Iterable[LabelCounts]) -> Self:
        """Adds counts. `a + b` does the same for two.

        Args:
            parts: Counts that were made with the same feature options.

        Returns:
            Their sum.

        Raises:
            ValueError: `parts` is empty, or their options differ.
        """
        return cls(_core.LabelCounts.merge([part._native for part in parts], Job()))

    def __repr__(self) -> str:
        return "<LabelCounts of {labels} labels and {features:,} features>".format(
            **self._get_sizes()
        )

    def _get_sizes(self) -> dict[str, Any]:
        return {"labels": len(self.options["labels"]), "features": self._native.feature_count}


class NaiveBayes(LinearClassifier, kind="naive-bayes"):
    """Naive Bayes, the fastest classifier to train. Its probabilities are overconfident.

    Examples:
        >>> import fastnlp
        >>> model = fastnlp.NaiveBayes.train(["a fine film", "a dull film"], ["pos", "neg"])
        >>> model.predict(["fine acting", "rather dull"])
        ['pos', 'neg']
    """

    @classmethod
    def train(
        cls,
        source: Source | FeatureMatrix | LabelCounts,
        labels: Iterable[object] | None = None,
        *,
        label: str | int | None = None,
        model: EventModel = "multinomial",
        smoothing: float = 0.1,
        binary: bool | None = None,
        weights: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        memory: ByteSize | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **features: Unpack[FeatureOptions],
    ) -> Self:
        """Trains a model in one pass.

        Args:
            source: A labeled file, `LabelCounts`, or texts or a matrix if `labels` is set. A `str`
                is a path.
            labels: The label of each record. None reads the labels from the file.
            label: The column or field of the labels in the file, or their prefix in plain lines.
                None detects it.
            model: The event model: "multinomial", "bernoulli" or "complement".
            smoothing: The pseudocount that is added to each count.
            binary: Whether a feature counts at most once per record. None means True for texts or
                the Bernoulli model, and otherwise False.
            weights: The sample weight of each record. None gives each the weight 1.
            class_weight: "balanced" gives every class the same total weight. A mapping has a
                factor for each label. None leaves the weights unchanged.
            memory: The memory budget, in bytes or as a size such as "4GB". None uses the default.
            executor: Counts each file as a separate task. None counts in this process.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.
            **features: The feature options of `Vectorizer.train`.

        Returns:
            The trained model.

        Raises:
            ValueError: An option or a label is invalid, there are fewer than two classes, or the
                counts exceed `memory`.
        """
        options: NaiveBayesOptions = {
            "model": validate_choice("model", model, get_choices(EventModel)),
            "smoothing": max(validate_float("smoothing", smoothing, max_value=1e9), _MIN_SMOOTHING),
            "class_weight": validate_class_weight(class_weight),
        }
        job = Job(threads, progress, memory)
        count_shard = functools.partial(
            LabelCounts.train,
            label=label,
            binary=True if binary is None and model == "bernoulli" else binary,
            memory=memory,
            threads=threads,
            progress=False,
            **features,
        )
        if isinstance(source, LabelCounts):
            arguments = {"labels": labels, "label": label, "binary": binary, "weights": weights}
            names = [*(name for name, value in arguments.items() if value is not None), *features]
            if names:
                raise ValueError(
                    Message(
                        t"{Parameter(names[0])} does not apply to counts, which have their labels, "
                        t"weights and features already"
                    )
                )
            counts = source
        elif executor is None:
            counts = count_shard(source, labels, weights=weights, progress=progress)
        elif labels is not None or weights is not None:
            raise ValueError(
                Message(
                    t"{Parameter('executor')} needs labeled files, not separate "
                    t"{Parameter('labels')} or {Parameter('weights')}"
                )
            )
        else:
            shards = split_into_shards(source)
            counts = map_reduce_shards(executor, count_shard, shards, LabelCounts.merge, job)
        classifier = cls(counts._native.estimate(options, job))
        classifier._warn_of_similar_labels()
        return classifier
