"""The probabilistic models: topic recovery, the E and M steps, and PLSA's likelihood."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastnlp import PLSA, TopicCounts
from tests.reference import topics as reference
from tests.topics.support import SMALL_MATRICES, TRAINERS, WORDS, convert_to_texts, count_words


@pytest.mark.parametrize("trainer", ["gibbs", "online", "plsa"])
def test_true_topics_are_recovered_in_order_of_size(synthetic, trainer):
    topic_word, doc_topic, counts = synthetic
    held_out = counts[800:]
    model = TRAINERS[trainer](counts[:800], topics=4, vocabulary=WORDS)
    assert abs(model.topic_word - topic_word).sum(axis=1).max() < 0.2
    assert model.topic_word.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert abs(model.doc_topic - doc_topic[:800]).mean() < 0.04
    assert abs(model.transform(convert_to_texts(held_out)) - doc_topic[800:]).mean() < 0.04
    true_log_probabilities = np.log(doc_topic[800:] @ topic_word + 1e-99)
    true_perplexity = np.exp(-(held_out * true_log_probabilities).sum() / held_out.sum())
    scores = model.evaluate(held_out)
    assert (
        0.95 * true_perplexity
        < scores.perplexity
        < 1.15 * true_perplexity
        < scores.unigram_perplexity
    )
    assert scores.tokens == pytest.approx(3000, rel=0.05)
    for topic, (top_document, *_) in enumerate(model.top_documents()):
        assert doc_topic[top_document, topic] > 0.8


@settings(max_examples=40)
@given(SMALL_MATRICES, st.integers(1, 18))
def test_plsa_trace_is_monotonic_and_matches_the_model(counts, topic_count):
    model = PLSA.train(counts, topics=topic_count, iterations=40, beta=1e-10)
    trace = np.array([log_likelihood for _, log_likelihood in model.trace])
    assert (np.diff(trace) > -1e-5).all()
    final = (counts * np.log(model.doc_topic @ model.topic_word + 1e-30)).sum() / counts.sum()
    assert trace[-1] - 1e-5 < final < trace[-1] + 0.01


def test_em_step_matches_the_reference(texts):
    model = PLSA.train(texts, topics=4, iterations=30)
    counts = count_words(model.vocabulary, texts)
    expected = reference.compute_expected_counts(model.topic_word, model.alpha, counts) + 0.01
    actual = model.updated(model.expected_counts(texts)).topic_word
    assert actual == pytest.approx(expected / expected.sum(axis=1, keepdims=True), abs=4e-3)


@pytest.mark.parametrize("trainer", ["gibbs", "plsa"])
def test_merged_shard_counts_improve_a_model(texts, trainer):
    initial = model = TRAINERS[trainer](texts[:40], topics=4, iterations=10)
    log_likelihoods = []
    for _ in range(5):
        previous = model
        counts = TopicCounts.merge(previous.expected_counts(texts[shard::3]) for shard in range(3))
        model = previous.updated(counts)
        unsharded = previous.updated(previous.expected_counts(texts))
        assert model.topic_word == pytest.approx(unsharded.topic_word, abs=1e-5)
        log_likelihoods.append(counts.log_likelihood)
    assert log_likelihoods == sorted(log_likelihoods)
    assert model.perplexity(texts) < initial.perplexity(texts)
    half_step = previous.updated(counts, rate=0.5)
    assert half_step.sizes == pytest.approx((previous.sizes + model.sizes) / 2, abs=1e-4)
    with pytest.raises(ValueError, match="different models"):
        model.updated(counts)
    with pytest.raises(ValueError, match="different models"):
        counts + model.expected_counts(texts)
