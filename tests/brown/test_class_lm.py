"""The class bigram language model."""

import itertools
import math

import pytest

import fastnlp
from fastnlp import ClassLM, MixtureLM, NgramLM, Notice


def test_probabilities_match_a_manual_calculation(paths_text, write_file):
    model = ClassLM.train(["the dog", "a dog", "the cat"], fastnlp.load(write_file(paths_text)))
    # Two class bigrams occur once and two occur twice. The class of "cat" and <unk> has 2 of the
    # 10 tokens.
    discount = 3 / 9
    first = (3 - discount + discount * 3 / 10) / 3 * (2 / 3)
    second = (1 - discount + 2 * discount * 2 / 10) / 3 * (1 / 2)
    assert math.exp(model.log_prob("the cat", eos=False)) == pytest.approx(first * second)
    assert model.log_prob("the zebra") == model.log_prob("the cat")
    assert math.exp(model.log_prob("dog", bos=False, eos=False)) == pytest.approx(2 / 10)
    assert model.generate("a", temperature=0) == "a dog"


def test_model_is_normalized_and_improves_a_mixture(clusters, train_sentences, held_out_sentences):
    class_lm = ClassLM.train(train_sentences, clusters)
    ngram_lm = NgramLM.train(train_sentences, order=2)
    mixture = MixtureLM.tune([ngram_lm, class_lm], held_out_sentences)
    for context, model in itertools.product(["", "the", "xyzzy"], [class_lm, mixture]):
        probabilities = dict(model.next_words(context, None))
        assert sum(probabilities.values()) == pytest.approx(1, abs=1e-4)
        log_prob = model.token_scores(f"{context} name").log_probs[-2]
        assert math.exp(log_prob) == pytest.approx(probabilities["name"], rel=1e-4)
    assert class_lm.log_prob(held_out_sentences) == pytest.approx(
        list(map(class_lm.log_prob, held_out_sentences))
    )
    perplexities = [
        model.evaluate(held_out_sentences).perplexity_without_oov
        for model in (mixture, ngram_lm, class_lm)
    ]
    assert perplexities == sorted(perplexities)


def test_text_without_clusters_gives_a_notice(clusters):
    with pytest.warns(Notice, match="has no cluster"):
        ClassLM.train(["THE NAME IS BOUND"], clusters)
