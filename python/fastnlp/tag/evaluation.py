"""Token accuracy, and span precision, recall and F1 as conlleval computes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..messages import Message, Parameter
from ..metrics import TypeScores, compute_type_scores

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .._core._tag import TagComparison

# The span prefixes of the IOB, IOBES, BILOU and BMES schemes.
_SPAN_PREFIXES = frozenset("BIESLUM")
# The prefixes that force a boundary before their token, and after it.
_OPENING_PREFIXES = list("BSUO")
_CLOSING_PREFIXES = list("ESLUO")


@dataclass(frozen=True)
class TagScores:
    """The result of evaluating a tagger.

    Precision, recall and F1 are computed over spans. If the tags mark no spans, each token whose
    tag is not `O` is a span.

    Attributes:
        accuracy: The fraction of tokens with the correct tag.
        unknown_accuracy: The accuracy on the `unknown` tokens, or None if there are none.
        precision: The fraction of the predicted spans that are correct.
        recall: The fraction of the gold spans that were predicted.
        f1: The harmonic mean of precision and recall.
        tokens: The number of tokens.
        unknown: The number of tokens whose word did not occur in training, or None if the model
            does not record its training words.
        by_type: The scores of each span type.
    """

    accuracy: float
    unknown_accuracy: float | None
    precision: float
    recall: float
    f1: float
    tokens: int
    unknown: int | None
    by_type: dict[str, TypeScores] = field(repr=False)


class _Spans(NamedTuple):
    """Parallel arrays with an element per span. Token indices run across all sentences."""

    starts: NDArray[Any]
    ends: NDArray[Any]
    type_ids: NDArray[Any]


def evaluate_tags(gold: Iterable[Sequence[str]], predicted: Iterable[Sequence[str]]) -> TagScores:
    """Scores the predictions of any tagger.

    Args:
        gold: The correct tags of each sentence.
        predicted: The predicted tags of each sentence.

    Returns:
        The scores, in which `unknown` and `unknown_accuracy` are None.

    Raises:
        TypeError: A sentence's tags are a `str` instead of a list.
        ValueError: The sentence lengths differ, or there are no tokens.

    Examples:
        >>> import fastnlp
        >>> scores = fastnlp.evaluate_tags([["B-PER", "O", "B-LOC"]], [["B-PER", "O", "O"]])
        >>> scores.precision, scores.recall
        (1.0, 0.5)
    """
    import numpy as np

    gold = list(gold)
    predicted = list(predicted)
    lengths = list(map(len, gold))
    both = Message(t"{Parameter('gold')} and {Parameter('predicted')}")
    if any(isinstance(tags, str) for tags in gold + predicted):
        raise TypeError(Message(t"{both} must have a list of tags per sentence, not a str"))
    if lengths != list(map(len, predicted)):
        raise ValueError(Message(t"{both} differ in the lengths of their sentences"))
    label_ids: dict[str, int] = {}
    gold_ids, predicted_ids = (
        np.array(
            [label_ids.setdefault(tag, len(label_ids)) for tags in corpus for tag in tags], int
        )
        for corpus in (gold, predicted)
    )
    return score_comparison(
        {
            "labels": list(label_ids),
            "gold": gold_ids,
            "predicted": predicted_ids,
            "is_known": np.empty(0, bool),
            "sentence_lengths": np.array(lengths, int),
        }
    )


def score_comparison(comparison: TagComparison) -> TagScores:
    """Computes the scores from the gold and predicted label ids of a corpus."""
    import numpy as np

    is_correct = comparison["gold"] == comparison["predicted"]
    token_count = len(is_correct)
    if not token_count:
        raise ValueError("the corpus is empty: it has no tokens to score")
    prefixes, span_types = map(np.array, zip(*_split_labels(comparison["labels"]), strict=True))
    type_names, type_ids = np.unique(span_types, return_inverse=True)
    is_sentence_boundary = np.zeros(token_count + 1, bool)
    is_sentence_boundary[0] = True
    is_sentence_boundary[np.cumsum(comparison["sentence_lengths"])] = True

    def extract_spans(tags: NDArray[Any]) -> _Spans:
        is_opening = np.isin(prefixes, _OPENING_PREFIXES)[tags]
        is_closing = np.isin(prefixes, _CLOSING_PREFIXES)[tags]
        is_boundary = is_sentence_boundary.copy()
        is_boundary[1:-1] |= is_opening[1:] | is_closing[:-1] | (np.diff(type_ids[tags]) != 0)
        boundaries = np.flatnonzero(is_boundary)
        is_span = (prefixes != "O")[tags[boundaries[:-1]]]
        starts = boundaries[:-1][is_span]
        return _Spans(starts, boundaries[1:][is_span], type_ids[tags[starts]])

    gold = extract_spans(comparison["gold"])
    predicted = extract_spans(comparison["predicted"])
    # The rows are the numbers of matched, gold and predicted spans, and the columns are the types.
    counts = np.array(
        [
            np.bincount(ids, minlength=len(type_names))
            for ids in (_match_spans(gold, predicted), gold.type_ids, predicted.type_ids)
        ]
    )
    overall = compute_type_scores(*counts.sum(axis=1).tolist())
    is_known = comparison["is_known"]
    unknown_count = int((~is_known).sum()) if len(is_known) else None
    return TagScores(
        accuracy=float(is_correct.mean()),
        unknown_accuracy=float(is_correct[~is_known].mean()) if unknown_count else None,
        precision=overall.precision,
        recall=overall.recall,
        f1=overall.f1,
        tokens=token_count,
        unknown=unknown_count,
        by_type={
            str(name): compute_type_scores(*type_counts)
            for name, type_counts in zip(type_names, counts.T.tolist(), strict=True)
            if any(type_counts)
        },
    )


def _match_spans(gold: _Spans, predicted: _Spans) -> NDArray[Any]:
    """Returns the type id of each span that is in both `gold` and `predicted`."""
    import numpy as np

    _, gold_indices, predicted_indices = np.intersect1d(
        gold.starts, predicted.starts, assume_unique=True, return_indices=True
    )
    type_ids = gold.type_ids[gold_indices]
    has_same_end = gold.ends[gold_indices] == predicted.ends[predicted_indices]
    return np.asarray(type_ids[has_same_end & (type_ids == predicted.type_ids[predicted_indices])])


def _split_labels(labels: Sequence[str]) -> list[tuple[str, str]]:
    """Returns each label's span prefix and span type. Any other label is a single-token span."""
    is_untyped = set(labels) <= {*_SPAN_PREFIXES, "O"} and bool({"B", "I"} & set(labels))
    has_spans = is_untyped or any(label.startswith(("B-", "I-", "S-", "U-")) for label in labels)

    def split_label(label: str) -> tuple[str, str]:
        prefix, hyphen, span_type = label.partition("-")
        if label == "O" or (has_spans and prefix in _SPAN_PREFIXES and (hyphen or is_untyped)):
            return prefix, span_type
        return "S", label

    return list(map(split_label, labels))
