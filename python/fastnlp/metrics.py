"""Precision, recall and F1, for taggers and classifiers."""

from typing import NamedTuple


class TypeScores(NamedTuple):
    """The scores of one span type, tag or class. A ratio whose denominator is 0 is reported as 0.

    Attributes:
        precision: The fraction of the predicted items that are correct.
        recall: The fraction of the gold items that were predicted.
        f1: The harmonic mean of precision and recall.
        gold: The number of gold items.
        predicted: The number of predicted items.
    """

    precision: float
    recall: float
    f1: float
    gold: int
    predicted: int


def compute_type_scores(matched: int, gold: int, predicted: int) -> TypeScores:
    """Computes precision, recall and F1 from counts.

    Args:
        matched: The number of predicted items that are also gold items.
        gold: The number of gold items.
        predicted: The number of predicted items.

    Returns:
        The scores, with the two counts.
    """
    return TypeScores(
        precision=matched / max(predicted, 1),
        recall=matched / max(gold, 1),
        f1=2 * matched / max(gold + predicted, 1),
        gold=gold,
        predicted=predicted,
    )
