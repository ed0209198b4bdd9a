"""The behavior that all topic models share, and their scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastnlp import LDA
from tests.reference import topics as reference
from tests.topics.support import SMALL_MATRICES, TRAINERS


@pytest.mark.filterwarnings("ignore::fastnlp.Notice")
@settings(max_examples=25)
@given(SMALL_MATRICES, st.integers(1, 18), st.sampled_from(list(TRAINERS)))
def test_tiny_corpora_give_finite_rows(counts, topic_count, trainer):
    model = TRAINERS[trainer](counts, topics=topic_count)
    for doc_topic in (model.doc_topic, model.transform(counts)):
        assert doc_topic.shape == (len(counts), topic_count) and np.isfinite(doc_topic).all()
        assert trainer == "lsa" or doc_topic.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert [len(words) for words in model.top_words()] == [6] * topic_count
    assert -1 <= model.evaluate(counts).npmi <= 1


@pytest.mark.parametrize("trainer", TRAINERS)
def test_empty_documents_keep_their_rows(texts, trainer):
    model = TRAINERS[trainer](["", *texts[:50], "?"], topics=3)
    prior = np.zeros(3) if trainer == "lsa" else model.alpha / model.alpha.sum()
    inferred = model.transform(["", texts[0], "zebra"])
    for row in (model.doc_topic[0], model.doc_topic[51], inferred[0], inferred[2]):
        assert row == pytest.approx(prior)
    assert (model.transform(texts[0]) == inferred[1]).all()
    assert model.transform([]).shape == (0, 3)


def test_stream_passes_the_rows_of_transform_to_the_callback(texts):
    model = LDA.train(texts[:50], topics=3, iterations=10)
    batches = []
    model.stream(texts, callback=batches.append)
    assert len(batches) > 1 and (np.concatenate(batches) == model.transform(texts)).all()


@pytest.mark.parametrize(
    ("trainer", "topic_count"),
    [("gibbs", 7), ("gibbs", 300), ("online", 7), ("plsa", 7), ("lsa", 7)],
)
def test_model_depends_on_the_seed_but_not_on_threads(texts, serialize_model, trainer, topic_count):
    def train_model(**options):
        duration = {"epochs": 2} if trainer == "online" else {"iterations": 12}
        return TRAINERS[trainer](texts, topics=topic_count, **duration, **options)

    expected = train_model(threads=1)
    for threads in (2, 5):
        assert serialize_model(train_model(threads=threads)) == serialize_model(expected)
    assert (train_model(seed=1).topic_word != expected.topic_word).any()


def test_coherence_matches_the_reference(texts):
    model = LDA.train(texts, topics=4, iterations=20)
    scores = model.evaluate(texts, k=12)
    npmi, umass = zip(
        *(reference.compute_coherence(words, texts) for words in model.top_words(12)), strict=True
    )
    assert scores.npmi_by_topic == pytest.approx(npmi)
    assert scores.umass_by_topic == pytest.approx(umass)
    assert (scores.npmi, scores.umass) == pytest.approx((np.mean(npmi), np.mean(umass)))
    assert model.evaluate(texts[::-1]).perplexity == pytest.approx(scores.perplexity)
    empty = model.evaluate(["", "zebra"])
    assert (empty.npmi, empty.umass, empty.perplexity, empty.documents) == (0, 0, None, 2)


def test_one_topic_has_the_unigram_perplexity(texts):
    scores = LDA.train(texts, topics=1, iterations=1, beta=0.5).evaluate(texts)
    assert scores.perplexity == pytest.approx(scores.unigram_perplexity, rel=1e-5)


def test_sweep_perplexity_plateaus_at_the_true_topic_count(texts):
    one, two, four, eight = LDA.sweep(iter(texts), [1, 2, 4, 8], iterations=100, min_count=2)
    assert one.perplexity > two.perplexity > 1.1 * four.perplexity
    assert eight.perplexity > 0.97 * four.perplexity
    assert (four.topics, four.documents) == (4, 900)
