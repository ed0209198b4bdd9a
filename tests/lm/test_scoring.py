"""The methods of `LanguageModel`: scoring, ranking the next word, and sampling."""

import math
import pickle
import warnings
from collections import Counter

import numpy as np
import pytest

from fastnlp import Corpus, NgramLM, Notice


def test_every_kind_of_source_gives_the_same_bits(lm, held_out_sentences, write_file):
    texts = ["", *held_out_sentences, "  ", ""] * 8
    path = write_file("\n".join(texts) + "\n", "texts.txt")
    expected = [lm.log_prob(text) for text in texts]
    for source in (texts, iter(texts), [text.split() for text in texts], path):
        assert lm.log_prob(source).tolist() == expected
    assert lm.log_prob(texts, threads=5).tolist() == expected
    assert lm.log_prob([]).shape == (0,)


def test_long_record_has_the_same_scores_as_its_fragments(lm, held_out_sentences):
    words = " ".join(held_out_sentences * 5).split()
    scores = lm.token_scores(" ".join(words)).log_probs
    for start in range(0, 2000, 97):
        fragment = words[start : start + 150]
        fragment_scores = lm.token_scores([fragment], bos=False, eos=False).log_probs[0]
        # The first three words of a fragment lack part of their context.
        assert fragment_scores[3:].tolist() == scores[start + 3 : start + 150].tolist()
    assert lm.log_prob(" ".join(words)) == pytest.approx(scores.sum())


def test_token_scores_report_matched_order_and_oov():
    lm = NgramLM.train(["a b c d"], order=3)
    scores = lm.token_scores("a b c x d")
    assert scores.orders.tolist() == [2, 3, 3, 1, 1, 2]
    assert scores.oov.tolist() == [False, False, False, True, False, False]
    fragment_scores = lm.token_scores(["a b", "", "c"], bos=False, eos=False)
    assert fragment_scores.orders.tolist() == [[1, 2], [], [1]]


def test_evaluation_agrees_with_token_scores(lm, held_out_sentences):
    evaluation = lm.evaluate(held_out_sentences)
    scores = lm.token_scores(held_out_sentences)
    log_probs, oov = scores.log_probs.values, scores.oov.values
    words = " ".join(held_out_sentences).split()
    assert evaluation.records == len(held_out_sentences)
    assert evaluation.tokens == len(words) + len(held_out_sentences)
    assert evaluation.oov == sum(word not in lm for word in words) > 0
    assert lm.perplexity(held_out_sentences) == pytest.approx(math.exp(-log_probs.mean()))
    assert evaluation.perplexity_without_oov == pytest.approx(math.exp(-log_probs[~oov].mean()))
    expected = lm.perplexity(held_out_sentences[3:4])
    assert lm.scores(held_out_sentences).perplexity[3] == pytest.approx(expected)


def test_skipped_record_keeps_its_index(lm, write_file):
    corpus = Corpus(write_file(b"the class\n\xff\nthe object\n", "t.txt"), errors="skip")
    with pytest.warns(Notice, match="skipped: 1"):
        log_probs = lm.log_prob(corpus)
        evaluation = lm.evaluate(corpus)
        token_scores = lm.token_scores(corpus)
    expected = [lm.log_prob("the class"), math.nan, lm.log_prob("the object")]
    np.testing.assert_array_equal(log_probs, expected)
    assert evaluation == lm.evaluate(["the class", "the object"])
    assert token_scores.oov.lengths.tolist() == [3, 0, 3]


def test_mostly_unknown_text_emits_a_notice(lm, held_out_sentences):
    for source in (held_out_sentences[0].upper(), [text.upper() for text in held_out_sentences]):
        with pytest.warns(Notice, match="out of vocabulary"):
            lm.log_prob(source)
    with warnings.catch_warnings(action="error"):
        lm.log_prob([*held_out_sentences, "A FEW UNKNOWN WORDS DO NOT MATTER"])


def test_scoring_applies_the_stored_preprocessing():
    lm = NgramLM.train(["Don't PANIC, नमस्ते 3.14!"], order=2, tokenizer="words", lowercase=True)
    assert sorted(lm.vocabulary[3:]) == ["3.14", "don't", "panic", "नमस्ते"]
    log_prob = lm.log_prob("DON'T... panic")
    assert log_prob == lm.log_prob([["Don't", "Panic"]])[0]
    assert log_prob > lm.log_prob("panic don't")


def test_only_ascii_white_space_separates_tokens(lm):
    assert lm.tokenize("a\u00a0b\u2028c \td\x0be\0f\r\n") == ["a\u00a0b\u2028c", "d", "e\0f"]


def test_character_model_round_trips_white_space():
    lm = NgramLM.train(["né à\t😀"], order=4, tokenizer="chars", smoothing="mle")
    assert lm.tokenize("é \t😀") == ["é", "<space>", "<tab>", "😀"]
    assert lm.generate("n", seed=0) == "né à\t😀"


@pytest.mark.parametrize("context", ["", "the", "if the class", "unheard of the"])
def test_next_words_agree_with_token_scores(lm, context):
    candidates = lm.next_words(context, None)
    assert len(candidates) == len(lm.vocabulary) - 1
    assert lm.next_words(context, 7) == candidates[:7]
    probabilities = [probability for _, probability in candidates]
    assert probabilities == sorted(probabilities, reverse=True)
    actual = {word: probability for word, probability in candidates[:300] if word != "</s>"}
    scores = lm.token_scores([f"{context} {word}" for word in actual], eos=False).log_probs
    assert [math.exp(row[-1]) for row in scores] == pytest.approx(list(actual.values()), rel=1e-5)


@pytest.mark.parametrize(("temperature", "top_k"), [(1, None), (0.5, None), (2, 3)])
def test_samples_follow_the_distribution(lm, temperature, top_k):
    sample_count = 3000
    weights = {
        word: probability ** (1 / temperature)
        for word, probability in lm.next_words("the", top_k)
        if word != "<unk>"
    }
    samples = Counter(
        lm.generate("the", seed=seed, max_tokens=1, temperature=temperature, top_k=top_k)
        for seed in range(sample_count)
    )
    for word in list(weights)[:5]:
        expected = sample_count * weights[word] / sum(weights.values())
        assert abs(samples[f"the {word}"] - expected) < 4 * math.sqrt(expected)
    assert len(samples) > 100 if top_k is None else len(samples) == top_k


def test_generation_is_deterministic_for_a_seed(lm):
    assert lm.generate("the", seed=1) == lm.generate("the", seed=1) != lm.generate("the", seed=2)


def test_temperature_zero_selects_the_most_probable_word(lm):
    [(word, _)] = lm.next_words("the", 1)
    assert lm.generate("the", temperature=0, max_tokens=1) == f"the {word}"


def test_results_unpickle_from_their_former_module(lm):
    evaluation = lm.evaluate(["the class"])
    payload = pickle.dumps(evaluation, protocol=0)
    assert b"fastnlp.lm.results" in payload
    assert pickle.loads(payload.replace(b"fastnlp.lm.results", b"fastnlp.lm.base")) == evaluation
