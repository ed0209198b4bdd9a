"""Latent semantic analysis."""

import numpy as np
import pytest

from fastnlp import LSA
from tests.topics.support import count_words


@pytest.fixture(scope="module")
def model(texts):
    return LSA.train(texts, topics=4)


def test_lsa_is_the_svd_of_tf_idf(model, texts):
    counts = count_words(model.vocabulary, texts)
    idf = 1 + np.log((1 + len(texts)) / (1 + (counts > 0).sum(axis=0)))
    tf_idf = np.where(counts > 0, 1 + np.log(counts.clip(1)), 0) * idf
    tf_idf /= np.linalg.norm(tf_idf, axis=1, keepdims=True)
    _, singular_values, right = np.linalg.svd(tf_idf, full_matrices=False)
    assert model.singular_values == pytest.approx(singular_values[:4], rel=1e-4)
    assert abs(model.topic_word @ right[:4].T) == pytest.approx(np.eye(4), abs=0.01)
    for doc_topic in (model.doc_topic, model.transform(texts), model.transform(counts)):
        assert doc_topic == pytest.approx(tf_idf @ model.topic_word.T, abs=1e-5)
    assert model.evaluate(texts).perplexity is None


def test_similar_documents_are_ranked_by_cosine(model, texts):
    units = model.doc_topic / np.linalg.norm(model.doc_topic, axis=1, keepdims=True)
    [(_, cosine)] = model.similar_documents(7, 1)
    assert cosine == pytest.approx(np.sort(units @ units[7])[-2])
    assert 7 not in dict(model.similar_documents(7))
    assert model.similar_documents("zebra") == []
    [(_, cosine)] = model.similar_documents(texts[7], 1)
    assert cosine == pytest.approx(1, abs=1e-5)


def test_similar_words_falls_back_to_lowercase(model):
    word = model.vocabulary[0]
    assert model.similar_words(word.upper(), 3) == model.word_vectors.most_similar(word, 3)


def test_singular_values_match_scipy(train_sentences):
    sklearn_text = pytest.importorskip("sklearn.feature_extraction.text")
    scipy_linalg = pytest.importorskip("scipy.sparse.linalg")
    model = LSA.train(
        train_sentences, topics=20, tokenizer="whitespace", stop_words=None, min_count=1
    )
    vectorizer = sklearn_text.TfidfVectorizer(sublinear_tf=True, token_pattern=r"[^ \t]+")
    _, expected, _ = scipy_linalg.svds(vectorizer.fit_transform(train_sentences), 20)
    assert model.singular_values == pytest.approx(expected[::-1], rel=0.02)
