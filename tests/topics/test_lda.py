"""LDA and the author-topic model. The core tests the sampler against the exact posterior."""

import functools

import numpy as np
import pytest

import fastnlp
from fastnlp import LDA, LSA, PLSA, AuthorTopics
from tests.reference import topics as reference
from tests.topics.support import TRAINERS, TRUE_ALPHA, TRUE_BETA, generate_authored_counts


def test_priors_are_learned_unless_they_are_set(synthetic):
    model = LDA.train(synthetic.counts, topics=4, iterations=300)
    assert model.alpha == pytest.approx(TRUE_ALPHA, rel=0.25)
    assert model.beta == pytest.approx(TRUE_BETA, rel=0.4)
    iterations, log_likelihoods = zip(*model.trace, strict=True)
    assert iterations[-1] == 300 and log_likelihoods[-1] > log_likelihoods[0]
    fixed = LDA.train(synthetic.counts, topics=4, iterations=25, alpha=0.5, beta=0.25)
    assert (*fixed.alpha, fixed.beta) == (0.5, 0.5, 0.5, 0.5, 0.25)
    assert [iteration for iteration, _ in fixed.trace] == [10, 20, 25]


def test_sparse_kernel_reaches_the_perplexity_of_the_dense_kernel(synthetic):
    training, held_out = np.split(synthetic.counts, [800])
    dense, sparse = (
        LDA.train(training, topics=topic_count, iterations=60).perplexity(held_out)
        for topic_count in (256, 257)
    )
    assert sparse == pytest.approx(dense, rel=0.08)


def test_log_likelihood_matches_tomotopy(texts):
    peer = pytest.importorskip("tomotopy").LDAModel(k=4, seed=1)
    for text in texts:
        peer.add_doc(text.split())
    peer.train(300, workers=1)
    _, actual = LDA.train(texts, topics=4, iterations=300, beta=0.01).trace[-1]
    assert actual == pytest.approx(peer.ll_per_word, abs=0.02)


def test_inference_is_near_the_enumerated_posterior(texts):
    model = LDA.train(texts, topics=4, iterations=50)
    for text in texts[:10]:
        words = text.split()[::12]
        word_ids = list(map(model.vocabulary.index, words))
        expected = reference.compute_posterior_mean(model.topic_word, model.alpha, word_ids)
        assert model.transform(" ".join(words)) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("authors_per_document", [1, 2])
def test_each_author_gets_the_true_topic(synthetic, authors_per_document):
    counts, authors = generate_authored_counts(synthetic.topic_word, authors_per_document)
    model = AuthorTopics.train(counts, authors, topics=4, iterations=200)
    for name, proportions in zip(model.authors, model.author_topic, strict=True):
        assert abs(proportions @ model.topic_word - synthetic.topic_word[int(name)]).sum() < 0.2
        assert model.top_authors(1)[proportions.argmax()] == [name]
    assert model.doc_topic.shape == (600, 4)


def test_every_document_needs_an_author():
    with pytest.raises(ValueError, match="3 documents, but `authors` has 2 entries"):
        AuthorTopics.train(np.eye(3), ["a", "b"])
    with pytest.raises(ValueError, match="document 1 has no author"):
        AuthorTopics.train(np.eye(2), ["a", float("nan")])


def test_corpus_beyond_the_memory_budget_trains_online(texts, tmp_path):
    with pytest.warns(fastnlp.Notice, match="training is online"):
        model = LDA.train(texts * 20, topics=4, memory="4MB", temp_dir=tmp_path)
    assert model.options["method"] == "online" and model.doc_topic.shape == (18_000, 4)
    assert model.perplexity(texts) < 1.03 * TRAINERS["gibbs"](texts, topics=4).perplexity(texts)
    for train in (functools.partial(LDA.train, method="gibbs"), PLSA.train, LSA.train):
        with pytest.raises(ValueError, match="raise `memory`"):
            train(texts * 20, memory="4MB")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "empty"),
        (["", "!"], {}, "empty"),
        (np.zeros((2, 2)), {}, "empty"),
        (["a b"], {"topics": 10_001}, "at most 10000"),
        (["a b"], {"min_count": 2}, "every word was removed"),
        (["a b"], {"method": "gibbs", "epochs": 2}, "`iterations`"),
        (["a b"], {"vocabulary": ["a"]}, "columns of a matrix"),
        (np.array([[0.5, 1]]), {}, "integer counts, but the matrix has 0.5"),
        (np.array([[-1, 1]]), {}, "negative value -1"),
        (np.array([[1e10, 1]]), {"method": "gibbs"}, r"at most 2\^31"),
        (np.eye(2), {"vocabulary": ["a", "a"]}, "1 distinct words"),
        (np.eye(2), {"vocabulary": ["a"]}, "1 words for 2 columns"),
        (np.eye(2), {"min_count": 2}, "`min_count` does not apply to a matrix"),
    ],
)
def test_invalid_input_raises_value_error(source, options, message):
    with pytest.raises(ValueError, match=message):
        LDA.train(source, **options)
