"""Entropy pruning."""

import pytest

from fastnlp import NgramLM
from tests.lm.helpers import assert_normalized
from tests.reference.ngram import compute_removal_cost, parse_arpa


@pytest.mark.parametrize("threshold", [1e-4, 1e-3])
def test_pruning_keeps_costly_ngrams_with_their_contexts_and_suffixes(
    train_sentences, export_arpa, threshold
):
    lm = NgramLM.train(train_sentences[:40], order=3)
    table = parse_arpa(export_arpa(lm))
    expected = set()
    for ngram in sorted(table, key=len, reverse=True):
        if len(ngram) == 1 or ngram in expected or compute_removal_cost(table, ngram) >= threshold:
            expected |= {ngram, ngram[:-1], ngram[1:]} - {()}
    pruned = parse_arpa(export_arpa(lm.prune(threshold)))
    assert pruned.keys() == expected
    assert lm.sizes[0] < len(pruned) < len(table)
    for ngram, entry in pruned.items():
        assert entry.log10_probability == table[ngram].log10_probability


def test_higher_threshold_gives_fewer_ngrams_and_higher_perplexity(lm, held_out_sentences):
    models = [lm, lm.prune(1e-6), lm.prune(1e-5), lm.prune(1e-4)]
    sizes = [sum(model.sizes) for model in models]
    assert sizes == sorted(set(sizes), reverse=True)
    perplexities = [model.perplexity(held_out_sentences) for model in models]
    assert perplexities == sorted(perplexities)


def test_pruned_model_is_normalized(lm, held_out_sentences):
    assert_normalized(lm.prune(1e-5), held_out_sentences[:3])


def test_pruning_is_independent_of_the_thread_count(lm, serialize_model):
    assert serialize_model(lm.prune(1e-5, threads=1)) == serialize_model(lm.prune(1e-5, threads=4))


def test_stupid_backoff_cannot_be_pruned():
    with pytest.raises(ValueError, match="unnormalized scores"):
        NgramLM.train(["a b"], smoothing="stupid-backoff").prune(1e-7)
