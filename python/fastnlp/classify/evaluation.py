"""The evaluation metrics of a classifier."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._internal.job import emit_notice
from .._internal.labels import LABEL_SEPARATOR
from ..metrics import TypeScores, compute_type_scores


@dataclass(frozen=True)
class ClassScores:
    """The result of `Classifier.evaluate`.

    A text with several true labels counts under the predicted label if that is one of them, and
    otherwise under its first.

    Attributes:
        accuracy: The fraction of texts whose prediction is correct.
        macro_f1: The unweighted mean of the F1 scores in `by_label`.
        texts: The number of texts, without skipped records.
        by_label: The precision, recall and F1 of each label that occurs or is predicted.
        labels: The model's labels, followed by the true labels that the model lacks.
        confusion: `confusion[i][j]` counts the texts of `labels[i]` that were predicted as
            `labels[j]`.
    """

    accuracy: float
    macro_f1: float
    texts: int
    by_label: dict[str, TypeScores] = field(repr=False)
    labels: list[str] = field(repr=False)
    confusion: list[list[int]] = field(repr=False)


def compute_class_scores(
    model_labels: Sequence[str], pair_counts: Mapping[tuple[str, str], int]
) -> ClassScores:
    """Computes the metrics from `pair_counts`, which counts (true labels, prediction) pairs."""
    if not pair_counts:
        raise ValueError("the corpus is empty: it has no labeled texts")
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for (joined_labels, predicted), count in pair_counts.items():
        true_labels = joined_labels.split(LABEL_SEPARATOR)
        counts[predicted if predicted in true_labels else true_labels[0], predicted] += count
    labels = list(dict.fromkeys([*model_labels, *sorted(expected for expected, _ in counts)]))
    unknown_count = sum(
        count for (expected, _), count in counts.items() if expected not in model_labels
    )
    if unknown_count == counts.total():
        first_label, _ = next(iter(counts))
        raise ValueError(
            f"no text has one of the model's labels, such as {model_labels[0]!r}; "
            f"the first has {first_label!r}"
        )
    if unknown_count:
        emit_notice(
            f"texts with a label that the model lacks, such as {labels[-1]!r}: {unknown_count:,}"
        )
    confusion = [[counts[expected, predicted] for predicted in labels] for expected in labels]
    columns = zip(*confusion, strict=True)
    by_label = {
        label: compute_type_scores(row[index], sum(row), sum(column))
        for index, (label, row, column) in enumerate(zip(labels, confusion, columns, strict=True))
        if any(row) or any(column)
    }
    return ClassScores(
        accuracy=sum(counts[label, label] for label in labels) / counts.total(),
        macro_f1=sum(scores.f1 for scores in by_label.values()) / len(by_label),
        texts=counts.total(),
        by_label=by_label,
        labels=labels,
        confusion=confusion,
    )
