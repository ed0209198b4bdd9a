"""The methods that every classifier derives from its label probabilities."""

from __future__ import annotations

import collections
import functools
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, overload

from .._internal.job import Job, emit_notice
from .._internal.labels import format_labels, resolve_labeled_corpus
from .._internal.sources import Source, Texts, as_csr_arrays, resolve_texts
from .._internal.specs import CsrArrays, SourceSpec
from .._internal.validation import validate_float, validate_int
from ..model import Model
from .evaluation import ClassScores, compute_class_scores

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .._internal.arrays import FloatArray
    from ..sparse import SparseMatrix


class _ScipySparse(Protocol):
    def tocsr(self) -> Any: ...


#: A dense or sparse matrix of numbers, with a row for each record.
type FeatureMatrix = SparseMatrix | _ScipySparse | NDArray[Any]
#: Labels with their probabilities, most probable first.
type RankedLabels = list[tuple[str, float]]
#: Receives the probabilities of a batch, and the labels in its file if they were requested.
type BatchCallback = Callable[[FloatArray, list[str] | None], object]


class ClassifierBackend(Protocol):
    """Computes probabilities. Neural models implement it in Python, the others in the core."""

    @property
    def labels(self) -> list[str]:
        """The labels, in the order of the probabilities."""

    def predict_short_text(self, text: object) -> str | None:
        """Returns the label of `text`, or None to fall back to `predict_batches`."""

    def predict_batches(
        self, sources: Iterable[SourceSpec], with_labels: bool, callback: BatchCallback, job: Job
    ) -> None:
        """Calls `callback` for each batch in order, with its probabilities as a flat array."""

    def explain(self, text: Any, labels: tuple[int, int]) -> list[tuple[str, float]]:
        """Returns each feature's contribution to the log odds of `labels[0]` over `labels[1]`."""


class Classifier(Model):
    """The base class of text classifiers.

    In the prediction methods, a `str` is one text; pass a file as a `Path` or a `Corpus`. A record
    that was skipped has NaN probabilities and the label None.

    Args:
        backend: The object that computes the probabilities.
    """

    def __init__(self, backend: ClassifierBackend) -> None:
        self._classifier = backend

    @functools.cached_property
    def labels(self) -> list[str]:
        """The labels, in the order of the probabilities."""
        return self._classifier.labels

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, text: str, *, threads: int | None = None, progress: bool | None = None
    ) -> str: ...
    @overload
    def predict(
        self,
        text: Texts | FeatureMatrix,
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> list[str | None]: ...
    def predict(
        self,
        text: Source | FeatureMatrix,
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> str | list[str | None] | None:
        """Predicts the most probable label.

        Args:
            text: One text, a source of texts, or a matrix for a model that was trained on one.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The label of one text, or a list with the label of each record.
        """
        if (label := self._classifier.predict_short_text(text)) is not None:
            return label
        labels: list[str | None] = []
        self.stream(
            text,
            lambda probabilities: labels.extend(self._select_best_labels(probabilities)),
            threads=threads,
            progress=progress,
        )
        return labels[0] if isinstance(text, str) else labels

    def predict_proba(
        self,
        text: Source | FeatureMatrix,
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> FloatArray:
        """Predicts the probability of each of `labels`.

        Args:
            text: One text, a source of texts, or a matrix for a model that was trained on one.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            A vector for one text, or else an array of records x labels.
        """
        import numpy as np

        batches = [np.empty((0, len(self.labels)), np.float32)]
        self.stream(text, batches.append, threads=threads, progress=progress)
        probabilities: FloatArray = np.concatenate(batches)[0 if isinstance(text, str) else ...]
        return probabilities

    @overload
    def predict_top(  # type: ignore[overload-overlap]
        self,
        text: str,
        k: int | None = 3,
        *,
        threshold: float = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> RankedLabels: ...
    @overload
    def predict_top(
        self,
        text: Texts | FeatureMatrix,
        k: int | None = 3,
        *,
        threshold: float = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> list[RankedLabels]: ...
    def predict_top(
        self,
        text: Source | FeatureMatrix,
        k: int | None = 3,
        *,
        threshold: float = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> RankedLabels | list[RankedLabels]:
        """Predicts the most probable labels, with their probabilities.

        Args:
            text: One text, a source of texts, or a matrix for a model that was trained on one.
            k: The maximum number of labels per text. None means no limit.
            threshold: The minimum probability of a returned label, from 0 to 1.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            For one text, (label, probability) pairs, most probable first. Otherwise, such a list
            for each record.
        """
        results: list[RankedLabels] = []
        self.stream(
            text,
            lambda probabilities: results.extend(self.rank(probabilities, k, threshold)),
            threads=threads,
            progress=progress,
        )
        return results[0] if isinstance(text, str) else results

    def stream(
        self,
        texts: Source | FeatureMatrix,
        callback: Callable[[FloatArray], object],
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        """Predicts probabilities one batch at a time, in constant memory.

        Args:
            texts: A source of texts, or a matrix for a model that was trained on one.
            callback: Called in source order with each batch's array of records x labels.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.
        """
        job = Job(threads, progress)
        if (matrix := as_csr_arrays(texts)) is not None:
            callback(self._predict_matrix(matrix, job).reshape(-1, len(self.labels)))
        else:
            sources = resolve_texts(texts)  # type: ignore[arg-type]  # It is not a matrix.
            self._predict_batches(sources, False, lambda batch, _: callback(batch), job)

    def rank(
        self, probabilities: FloatArray, k: int | None = 3, threshold: float = 0
    ) -> list[RankedLabels]:
        """Converts probabilities to the result of `predict_top`.

        Args:
            probabilities: An array of records x labels, as `stream` provides.
            k: The maximum number of labels per record. None means no limit.
            threshold: The minimum probability of a returned label, from 0 to 1.

        Returns:
            For each record, (label, probability) pairs, most probable first.
        """
        import numpy as np

        k = None if k is None else validate_int("k", k, 1)
        threshold = validate_float("threshold", threshold, allow_zero=True, max_value=1)
        if k == 1:
            top_indices = probabilities.argmax(1)[:, None]
        else:
            top_indices = np.argsort(-probabilities, 1, "stable")[:, :k]
        top_probabilities = np.take_along_axis(probabilities, top_indices, 1)
        return [
            [
                (self.labels[index], probability)
                for index, probability in zip(indices, row, strict=True)
                if probability >= threshold
            ]
            for indices, row in zip(top_indices.tolist(), top_probabilities.tolist(), strict=True)
        ]

    def explain(
        self, text: str | Sequence[str], k: int | None = 10, *, label: str | None = None
    ) -> list[tuple[str, float]]:
        """Finds the words or other features that contribute most for or against a label.

        Args:
            text: One text, or its tokens.
            k: The maximum number of features. None means no limit.
            label: The label to explain. None means the predicted label.

        Returns:
            (feature, contribution) pairs, largest magnitude first. A contribution is what the
            feature adds to the log odds of `label` over the most probable other label.

        Raises:
            ValueError: `label` is not one of `labels`.
        """
        ranking = (-self.predict_proba([text])[0]).argsort(kind="stable").tolist()
        label_index = ranking[0] if label is None else self._get_label_index(label)
        other_index = next((index for index in ranking if index != label_index), label_index)
        totals: dict[str, float] = collections.defaultdict(float)
        for feature, contribution in self._classifier.explain(text, (label_index, other_index)):
            totals[feature] += contribution
        features = sorted(filter(totals.get, totals), key=lambda feature: -abs(totals[feature]))
        limit = None if k is None else validate_int("k", k, 0)
        return [(feature, totals[feature]) for feature in features[:limit]]

    def evaluate(
        self,
        source: Source | FeatureMatrix,
        labels: Iterable[object] | None = None,
        *,
        label: str | int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> ClassScores:
        """Compares the predictions with the true labels.

        Args:
            source: A labeled file, or texts or a matrix if `labels` is set. A `str` is a path.
            labels: The true label of each record. None reads the labels from the file.
            label: The column or field of the labels in the file, or their prefix in plain lines.
                None detects it.
            threads: The number of threads. None uses all available cores.
            progress: Whether to show a progress bar. None shows one on a terminal.

        Returns:
            The accuracy, each label's precision, recall and F1, and the confusion matrix.

        Raises:
            ValueError: The numbers of texts and labels differ, or no text has a known label.
        """
        sources: Iterable[SourceSpec] | None
        if labels is None or as_csr_arrays(source) is None:
            sources, true_labels = resolve_labeled_corpus(source, labels, label)
        else:
            sources, true_labels = None, format_labels(labels)
        remaining_labels = iter(true_labels or ())
        pair_counts: collections.Counter[tuple[Any, str | None]] = collections.Counter()

        def count_pairs(probabilities: FloatArray, file_labels: list[str] | None = None) -> None:
            expected = file_labels or itertools.islice(remaining_labels, len(probabilities))
            predicted = self._select_best_labels(probabilities)
            pair_counts.update(itertools.zip_longest(expected, predicted))

        if sources is None:
            self.stream(source, count_pairs, threads=threads, progress=progress)
        else:
            self._predict_batches(sources, true_labels is None, count_pairs, Job(threads, progress))
        if true_labels is not None and pair_counts.total() != len(true_labels):
            raise ValueError(
                f"there are {pair_counts.total()} texts, but {len(true_labels)} labels"
            )
        # A skipped record has no prediction.
        scored_counts = {
            (expected, predicted): count
            for (expected, predicted), count in pair_counts.items()
            if predicted is not None
        }
        return compute_class_scores(self.labels, scored_counts)

    def _warn_of_similar_labels(self) -> None:
        """Emits a notice if two labels differ only in case, Unicode form or outer periods."""
        first_spellings: dict[str, str] = {}
        for label in self.labels:
            key = unicodedata.normalize("NFKC", label).casefold().strip(" .")
            if (first_spelling := first_spellings.setdefault(key, label)) != label:
                emit_notice(
                    f"the labels {first_spelling!r} and {label!r} are two classes; "
                    "use one spelling if they are the same class"
                )

    def _predict_batches(
        self, sources: Iterable[SourceSpec], with_labels: bool, callback: BatchCallback, job: Job
    ) -> None:
        def reshape_batch(probabilities: FloatArray, file_labels: list[str] | None) -> None:
            callback(probabilities.reshape(-1, len(self.labels)), file_labels)

        self._classifier.predict_batches(sources, with_labels, reshape_batch, job)

    def _predict_matrix(self, matrix: CsrArrays, job: Job) -> FloatArray:
        raise TypeError(f"a {type(self).__name__} takes text, not a matrix")

    def _select_best_labels(self, probabilities: FloatArray) -> list[str | None]:
        """Returns the most probable label of each row, or None for a row of NaN."""
        indices = probabilities.argmax(1)
        indices[probabilities[:, 0] != probabilities[:, 0]] = -1
        names = [*self.labels, None]
        return [names[index] for index in indices.tolist()]

    def _get_label_index(self, label: str) -> int:
        if label not in self.labels:
            raise ValueError(f"{label!r} is not among the labels: {', '.join(self.labels[:50])}")
        return self.labels.index(label)
