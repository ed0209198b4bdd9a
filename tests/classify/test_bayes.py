"""Naive Bayes and its counts."""

import itertools
import math

import numpy as np
import pytest

from fastnlp import LabelCounts, NaiveBayes, Vectorizer


def test_probabilities_equal_the_textbook_example():
    """Manning, Raghavan and Schütze, Introduction to Information Retrieval, chapter 13."""
    texts = [
        "Chinese Beijing Chinese",
        "Chinese Chinese Shanghai",
        "Chinese Macao",
        "Tokyo Japan Chinese",
    ]
    labels = ["china", "china", "china", "japan"]
    query = "Chinese Chinese Chinese Tokyo Japan"
    model = NaiveBayes.train(texts, labels, smoothing=1, binary=False)
    odds = 3 * (3 / 7) ** 3 / 14**2 / (2 / 9) ** 5
    assert model.predict_top(query) == [
        ("china", pytest.approx(odds / (1 + odds))),
        ("japan", pytest.approx(1 / (1 + odds))),
    ]
    expected_contribution = 3 * math.log(3 / 7 / (2 / 9))
    assert dict(model.explain(query))["chinese"] == pytest.approx(expected_contribution, rel=1e-5)
    assert dict(model.top_features("japan", 2)).keys() == {"tokyo", "japan"}
    assert NaiveBayes.train(texts, labels, smoothing=1, model="bernoulli").predict(query) == "japan"


@pytest.mark.parametrize("model", ["multinomial", "bernoulli", "complement"])
def test_probabilities_equal_scikit_learns(labeled_texts, model):
    peer = getattr(pytest.importorskip("sklearn.naive_bayes"), f"{model.title()}NB")(alpha=0.1)
    (train_texts, labels), (test_texts, _) = labeled_texts
    vectorizer = Vectorizer.train(train_texts, weighting="counts")
    train_rows = vectorizer.transform(train_texts).to_scipy()
    test_rows = vectorizer.transform(test_texts).to_scipy()
    weights = np.arange(len(train_texts)) % 3
    peer.fit(train_rows.astype(float), labels, weights)
    expected = peer.predict_proba(test_rows.astype(float))
    options = {"model": model, "binary": model == "bernoulli", "weights": weights}
    for train_input, test_input in [(train_texts, test_texts), (train_rows, test_rows.toarray())]:
        actual = NaiveBayes.train(train_input, labels, **options).predict_proba(test_input)
        assert np.allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("options", [{"min_count": 2, "ngrams": 2}, {"buckets": 500}])
def test_merged_counts_give_the_model_of_the_whole_corpus(labeled_texts, serialize_model, options):
    # Sorting by label gives most shards a single label.
    records = sorted(zip(*labeled_texts[0], strict=True), key=lambda record: record[1])
    shard_counts = [
        LabelCounts.train(*zip(*shard, strict=True), **options)
        for shard in itertools.batched(records, 50, strict=False)
    ]
    expected = serialize_model(NaiveBayes.train(*zip(*records, strict=True), **options))
    assert serialize_model(NaiveBayes.train(LabelCounts.merge(shard_counts))) == expected
    with pytest.raises(ValueError, match="the same feature options"):
        shard_counts[0] + LabelCounts.train(["a"], ["b"])


def test_counts_reject_options_that_they_have_fixed():
    counts = LabelCounts.train(["a", "b"], ["x", "y"], binary=False)
    with pytest.raises(ValueError, match="`ngrams` does not apply to counts"):
        NaiveBayes.train(counts, ngrams=2)
    with pytest.raises(ValueError, match=r"Bernoulli model needs .* `binary`"):
        NaiveBayes.train(counts, model="bernoulli")


def test_negative_features_are_rejected():
    with pytest.raises(ValueError, match="none may be negative"):
        NaiveBayes.train(-np.eye(2), ["x", "y"])
