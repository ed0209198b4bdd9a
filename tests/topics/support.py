"""A synthetic corpus with known topics, and the trainers that the tests share."""

import functools
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from fastnlp import LDA, LSA, PLSA

WORDS = [f"w{index}" for index in range(120)]
TRUE_ALPHA = [0.4, 0.25, 0.15, 0.08]
TRUE_BETA = 0.08
TRAINERS = {
    "gibbs": functools.partial(LDA.train, iterations=150),
    "online": functools.partial(LDA.train, method="online", batch_size=100),
    "plsa": PLSA.train,
    "lsa": LSA.train,
}
#: Count matrices of up to eight documents and six words, with at least one token.
SMALL_MATRICES = (
    st.lists(st.lists(st.integers(0, 4), min_size=6, max_size=6), min_size=1, max_size=8)
    .filter(np.any)
    .map(np.array)
)


class SyntheticCorpus(NamedTuple):
    topic_word: np.ndarray
    doc_topic: np.ndarray
    counts: np.ndarray


def generate_corpus():
    """Draws 900 documents of 60 tokens from an LDA model with four topics of descending size."""
    rng = np.random.default_rng(0)
    topic_word = rng.dirichlet([TRUE_BETA] * len(WORDS), 4)
    doc_topic = rng.dirichlet(TRUE_ALPHA, 900)
    counts = np.array([rng.multinomial(60, row @ topic_word) for row in doc_topic])
    return SyntheticCorpus(topic_word, doc_topic, counts)


def generate_authored_counts(topic_word, authors_per_document):
    """Returns 600 documents' counts and authors. Author `i` writes only about topic `i`."""
    rng = np.random.default_rng(1)
    authors = [rng.choice(4, authors_per_document, replace=False) for _ in range(600)]
    return np.array([rng.multinomial(60, topic_word[ids].mean(axis=0)) for ids in authors]), authors


def convert_to_texts(counts):
    return [" ".join(np.repeat(WORDS, row)) for row in counts]


def count_words(vocabulary, texts):
    return np.array([[text.split().count(word) for word in vocabulary] for text in texts])
