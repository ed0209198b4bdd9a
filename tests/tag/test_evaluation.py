"""Token and span scores."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import evaluate_tags
from tests.reference import tag as reference

TAGS = st.sampled_from(
    ["O", "O", *(f"{prefix}-{span_type}" for prefix in "BIES" for span_type in ("A", "B-2"))]
)
CORPORA = st.lists(st.lists(st.tuples(TAGS, TAGS), max_size=8), max_size=4)


def unzip_corpus(corpus):
    """Returns the gold and the predicted tags, each with at least one span."""
    return [[["B-A"]] + [[pair[column] for pair in rows] for rows in corpus] for column in (0, 1)]


def extract_corpus_spans(sentences):
    return {
        (index, *span)
        for index, tags in enumerate(sentences)
        for span in reference.extract_spans(tags)
    }


@given(CORPORA)
def test_span_scores_match_the_reference(corpus):
    gold, predicted = unzip_corpus(corpus)
    gold_spans = extract_corpus_spans(gold)
    predicted_spans = extract_corpus_spans(predicted)
    scores = evaluate_tags(gold, predicted)
    assert scores.precision == len(gold_spans & predicted_spans) / len(predicted_spans)
    assert scores.recall == len(gold_spans & predicted_spans) / len(gold_spans)
    assert scores.by_type["A"].gold == sum(span_type == "A" for *_, span_type in gold_spans)


@given(CORPORA)
def test_f1_matches_seqeval(corpus):
    seqeval_metrics = pytest.importorskip("seqeval.metrics")
    gold, predicted = unzip_corpus(corpus)
    assert evaluate_tags(gold, predicted).f1 == pytest.approx(
        seqeval_metrics.f1_score(gold, predicted)
    )


def test_tags_without_span_prefixes_are_scored_per_token():
    scores = evaluate_tags([["N", "N", "V", "E-X"]], [["N", "V", "V", "E-X"]])
    assert scores.f1 == scores.accuracy == 0.75
    assert scores.by_type["N"] == (1, 0.5, 2 / 3, 2, 1)


def test_prefixes_without_types_mark_spans():
    assert evaluate_tags([list("BIOB")], [list("BIOO")]).recall == 0.5


def test_different_sentence_lengths_are_rejected():
    with pytest.raises(ValueError, match="differ"):
        evaluate_tags([["O"]], [[]])
