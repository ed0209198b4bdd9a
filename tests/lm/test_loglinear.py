"""`LogLinearLM`."""

import collections

import numpy as np
import pytest

import fastnlp
from fastnlp import LogLinearLM, NgramCounts, NgramLM
from tests.lm.helpers import sum_next_word_probabilities

TEXTS = ["a b a b c", "b a", "", "c c c a b", "a b c"]
WORDS = ["<unk>", "</s>", "a", "b", "c"]


def fit_dense_softmax(order):
    """Returns the log probability of each token of `TEXTS`, by gradient descent with `l2=0.5`."""
    context_sets, targets = [], []
    for tokens in (["<s>", *text.split(), "</s>"] for text in TEXTS):
        for end in range(1, len(tokens)):
            starts = range(max(end - order + 1, 0), end + 1)
            context_sets.append({tuple(tokens[start:end]) for start in starts})
            targets.append(WORDS.index(tokens[end]))
    # A context has a weight only for the words that follow it in the corpus.
    masks = collections.defaultdict(lambda: np.zeros(len(WORDS)), {(): np.ones(len(WORDS))})
    for contexts, target in zip(context_sets, targets, strict=True):
        for context in contexts:
            masks[context][target] = 1
    features = np.array([[context in contexts for context in masks] for contexts in context_sets])
    one_hot_targets = np.eye(len(WORDS))[targets]
    weights = np.zeros((len(masks), len(WORDS)))
    for _ in range(3000):
        probabilities = np.exp(features @ weights)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        gradient = features.T @ (probabilities - one_hot_targets) + weights
        weights -= 0.03 * gradient * list(masks.values())
    return np.log((probabilities * one_hot_targets).sum(axis=1))


@pytest.mark.parametrize("order", [1, 2, 4])
def test_scores_agree_with_dense_logistic_regression(order):
    model = LogLinearLM.train(TEXTS, order=order, l1=0, l2=0.5, tolerance=0)
    actual = model.token_scores(TEXTS).log_probs.values
    assert actual == pytest.approx(fit_dense_softmax(order), abs=5e-3)


@pytest.fixture(scope="module")
def model(train_sentences):
    return LogLinearLM.train(train_sentences)


def test_perplexity_is_close_to_kneser_ney(model, train_sentences, held_out_sentences):
    baseline = NgramLM.train(train_sentences, order=3).evaluate(held_out_sentences)
    actual = model.evaluate(held_out_sentences)
    assert actual.perplexity_without_oov < 1.1 * baseline.perplexity_without_oov


def test_loss_decreases_in_every_iteration(model):
    assert np.diff(model.history).max() < 0


@pytest.mark.parametrize("context", ["", "the", "of the", "zebra the", "the zebra"])
def test_distribution_sums_to_one(model, context):
    assert sum_next_word_probabilities(model, context) == pytest.approx(1, abs=1e-4)


def test_generate_continues_the_prompt(model):
    assert model.generate("the", seed=0).startswith("the ")


def test_exported_arpa_has_the_same_scores(model, held_out_sentences, tmp_path):
    model.export(tmp_path / "arpa")
    actual = fastnlp.load(tmp_path / "arpa").log_prob(held_out_sentences)
    assert actual == pytest.approx(model.log_prob(held_out_sentences))


def test_counts_and_one_thread_give_the_same_file(model, train_sentences, serialize_model):
    counts = NgramCounts.train(train_sentences, order=3)
    assert serialize_model(LogLinearLM.train(counts, threads=1)) == serialize_model(model)


@pytest.mark.parametrize(("name", "value"), [("order", 3), ("lowercase", True)])
def test_training_from_counts_rejects_counting_options(name, value):
    with pytest.raises(ValueError, match=f"set `{name}` when counting"):
        LogLinearLM.train(NgramCounts.train(TEXTS, order=2), **{name: value})
