"""Straightforward implementations of topic coherence, exact inference and the E step."""

import itertools
import math

import numpy as np


def compute_coherence(top_words, documents):
    """Returns the mean NPMI and the mean UMass of a topic's `top_words`, sorted by rank."""
    word_sets = [set(document.split()) for document in documents]

    def count_documents(*words):
        return sum(set(words) <= word_set for word_set in word_sets)

    npmi, umass = [], []
    for first, second in itertools.combinations(top_words, 2):
        joint = count_documents(first, second) / len(word_sets)
        independent = count_documents(first) * count_documents(second) / len(word_sets) ** 2
        npmi.append(-1 if joint == 0 else math.log(joint / independent) / -math.log(joint))
        umass.append(math.log((count_documents(first, second) + 1) / count_documents(first)))
    return np.mean(npmi), np.mean(umass)


def compute_posterior_mean(topic_word, alpha, words):
    """Returns a document's expected topic proportions, by enumerating every topic assignment."""
    weighted_sum = 0
    normalizer = 0
    for topics in itertools.product(range(len(alpha)), repeat=len(words)):
        counts = np.array(alpha, float)
        probability = 1
        for topic, word in zip(topics, words, strict=True):
            probability *= counts[topic] / counts.sum() * topic_word[topic, word]
            counts[topic] += 1
        weighted_sum += probability * counts / counts.sum()
        normalizer += probability
    return weighted_sum / normalizer


def compute_expected_counts(topic_word, alpha, counts):
    """Returns EM's topic-by-word counts, after the documents' proportions have converged."""
    doc_topic = np.ones((len(counts), len(alpha)))
    for _ in range(500):
        doc_topic = alpha + doc_topic * ((counts / (doc_topic @ topic_word)) @ topic_word.T)
    return topic_word * (doc_topic.T @ (counts / (doc_topic @ topic_word)))
