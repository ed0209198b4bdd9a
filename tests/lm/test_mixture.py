"""`MixtureLM`."""

import numpy as np
import pytest

from fastnlp import MixtureLM, NgramLM
from tests.lm.helpers import assert_normalized

#: The first component is trained on this many sentences, and the second on the remainder.
SPLIT_INDEX = 600


@pytest.fixture(scope="module")
def components(train_sentences):
    return [
        NgramLM.train(train_sentences[:SPLIT_INDEX], order=3),
        NgramLM.train(train_sentences[SPLIT_INDEX:], order=2),
    ]


def test_probabilities_are_the_weighted_mean(components, held_out_sentences):
    mixture = MixtureLM(components, [3, 1])
    first, second = (model.token_scores(held_out_sentences) for model in components)
    expected_oov = first.oov.values & second.oov.values

    def get_contribution(scores):
        return np.exp(scores.log_probs.values) * (~scores.oov.values | expected_oov)

    expected = 0.75 * get_contribution(first) + 0.25 * get_contribution(second)
    actual = mixture.token_scores(held_out_sentences)
    assert np.exp(actual.log_probs.values) == pytest.approx(expected, rel=1e-5)
    assert actual.oov.values.tolist() == expected_oov.tolist()
    assert mixture.log_prob(held_out_sentences[0]) == pytest.approx(actual.log_probs[0].sum())
    assert_normalized(mixture, held_out_sentences[:2])
    assert set(mixture.generate("the", seed=0).split()) <= set(mixture.vocabulary)


def test_tuned_weights_minimize_perplexity(components, held_out_sentences):
    tuned = MixtureLM.tune(components, iter(held_out_sentences))
    for offset in (-0.01, 0.01):
        perturbed = MixtureLM(components, [tuned.weights[0] + offset, tuned.weights[1] - offset])
        assert tuned.perplexity(held_out_sentences) < perturbed.perplexity(held_out_sentences)


def test_merged_model_is_exact_on_stored_ngrams(components, train_sentences, held_out_sentences):
    mixture = MixtureLM(components, [0.4, 0.6])
    merged = mixture.to_ngram()
    assert set(merged.vocabulary) == set(mixture.vocabulary)
    texts = train_sentences[:SPLIT_INDEX]
    assert merged.log_prob(texts) == pytest.approx(mixture.log_prob(texts), rel=1e-5)
    expected = mixture.perplexity(held_out_sentences)
    assert merged.perplexity(held_out_sentences) == pytest.approx(expected, rel=0.05)
    assert_normalized(merged, held_out_sentences[:3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoothing": "stupid-backoff"}, "unnormalized scores"),
        ({"lowercase": True}, "the same preprocessing"),
    ],
)
def test_incompatible_component_is_rejected(components, options, message):
    with pytest.raises(ValueError, match=message):
        MixtureLM([components[0], NgramLM.train(["a b"], **options)])


@pytest.mark.parametrize(
    ("weights", "message"), [([1], "2 models but 1 weights"), ([1, -1], "above 0")]
)
def test_invalid_weights_are_rejected(components, weights, message):
    with pytest.raises(ValueError, match=message):
        MixtureLM(components, weights)


def test_tuning_rejects_an_empty_corpus(components):
    with pytest.raises(ValueError, match="empty"):
        MixtureLM.tune(components, [])


def test_export_recommends_to_ngram(components, tmp_path):
    with pytest.raises(ValueError, match="to_ngram"):
        MixtureLM(components).export(tmp_path / "m.arpa")
