"""`NgramLM.train`, against worked examples and the reference implementation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import NgramCounts, NgramLM, Notice
from fastnlp._internal.job import Job
from tests.lm.helpers import sum_next_word_probabilities
from tests.reference.ngram import ReferenceLM

pytestmark = pytest.mark.filterwarnings("ignore:most of the scored text")

NORMALIZED_METHODS = ["kneser-ney", "absolute", "add-k", "mle"]
ALL_METHODS = [*NORMALIZED_METHODS, "stupid-backoff"]
EXAMPLE_CORPUS = ["I am Sam", "Sam I am", "I do not like green eggs and ham"]
corpora = st.lists(
    st.lists(st.sampled_from([*"aaabbcdefgh", "<unk>"]), max_size=9), min_size=1, max_size=25
).filter(any)
queries = st.lists(st.sampled_from("abcdez"), max_size=8)
thresholds = st.lists(st.integers(0, 3), min_size=1, max_size=3).map(sorted)


def get_token_probabilities(lm, sentence):
    return np.exp(lm.token_scores([sentence]).log_probs[0])


def assert_agrees_with_reference(lm, reference, token_lists, tolerance=1e-5):
    for tokens in token_lists:
        expected = reference.compute_token_probabilities(tokens)
        assert get_token_probabilities(lm, tokens) == pytest.approx(expected, rel=tolerance)


def test_maximum_likelihood_matches_a_worked_example():
    lm = NgramLM.train(EXAMPLE_CORPUS, order=2, smoothing="mle")
    assert get_token_probabilities(lm, "I am Sam") == pytest.approx([2 / 3, 2 / 3, 1 / 2, 1 / 2])
    assert lm.log_prob("am I") == -math.inf
    assert lm.perplexity(["am I"]) == math.inf


def test_add_one_matches_a_worked_example():
    # There are 12 possible tokens: ten words, </s> and <unk>.
    lm = NgramLM.train(EXAMPLE_CORPUS, order=2, smoothing="add-k")
    assert get_token_probabilities(lm, "I Sam") == pytest.approx([3 / 15, 1 / 15, 2 / 14])


def test_stupid_backoff_matches_a_worked_example():
    lm = NgramLM.train(EXAMPLE_CORPUS, order=3, smoothing="stupid-backoff")
    expected = [2 / 3, 1 / 2, 0.4**2 * 1 / 17, 0.4 * 1 / 1]
    assert get_token_probabilities(lm, "I am ham") == pytest.approx(expected)


def test_kneser_ney_matches_a_worked_example():
    # Continuation counts are 2 for a, and 1 for b and </s>. The fallback discounts are 0.5 and 1.
    lm = NgramLM.train(["a a b"], order=2)
    unigram_probability = (2 - 1) / 4 + (1 + 0.5 + 0.5) / 4 / 4
    assert get_token_probabilities(lm, "a")[0] == pytest.approx(0.5 + 0.5 * unigram_probability)


@given(corpora, queries, st.integers(1, 6), st.sampled_from(ALL_METHODS))
def test_every_smoothing_agrees_with_the_reference(corpus, query, order, smoothing):
    lm = NgramLM.train(corpus, order=order, smoothing=smoothing)
    assert_agrees_with_reference(lm, ReferenceLM(corpus, order, smoothing), [query, corpus[0]])


@given(
    corpora,
    queries,
    st.integers(3, 5),
    st.sampled_from(["kneser-ney", "absolute", "mle"]),
    thresholds,
)
def test_count_pruning_agrees_with_the_reference(corpus, query, order, smoothing, prune):
    lm = NgramLM.train(corpus, order=order, smoothing=smoothing, prune=prune)
    reference = ReferenceLM(corpus, order, smoothing, prune)
    assert set(lm.vocabulary) == reference.words | {"<s>"}
    assert_agrees_with_reference(lm, reference, [query, corpus[0]])


@given(
    corpora, queries, st.integers(1, 5), st.sampled_from(NORMALIZED_METHODS), st.none() | thresholds
)
def test_every_context_sums_to_one(corpus, query, order, smoothing, prune):
    lm = NgramLM.train(corpus, order=order, smoothing=smoothing, prune=prune and prune[:order])
    contexts = [words[:end] for words in (query, *corpus[:3]) for end in range(len(words) + 1)]
    for context in contexts:
        for bos in (True, False):
            assert sum_next_word_probabilities(lm, context, bos) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"smoothing": "kneser-ney"},
        {"smoothing": "absolute"},
        {"smoothing": "absolute", "discount": 0.3},
        {"smoothing": "add-k", "k": 0.01},
        {"smoothing": "stupid-backoff", "alpha": 0.7},
    ],
)
def test_natural_text_agrees_with_the_reference(train_sentences, held_out_sentences, options):
    lm = NgramLM.train(train_sentences, order=3, **options)
    reference = ReferenceLM(map(str.split, train_sentences), 3, **options)
    assert_agrees_with_reference(lm, reference, map(str.split, held_out_sentences[:8]))


@pytest.mark.parametrize(
    ("order", "tokenizer"),
    [(12, "whitespace"), (24, "whitespace"), (20, "chars"), (64, "whitespace")],
)
def test_high_orders_agree_with_the_reference(train_sentences, order, tokenizer):
    lm = NgramLM.train(train_sentences[:40], order=order, tokenizer=tokenizer)
    reference = ReferenceLM(map(lm.tokenize, train_sentences[:40]), order, "kneser-ney")
    tokens = lm.tokenize(f"{train_sentences[3]} {train_sentences[7]}")
    assert_agrees_with_reference(lm, reference, [tokens], tolerance=1e-4)


def test_fallback_discounts_emit_one_notice():
    with pytest.warns(Notice) as notices:
        lm = NgramLM.train(["a b", "a c"], order=6)
    assert [str(notice.message)[:30] for notice in notices] == ["the counts of order 1, 2, 3, 4"]
    assert notices[0].filename == __file__
    assert lm.options["discounts"][0] == [0.5, 1.0, 1.5]


def test_sentence_markers_in_the_text_are_dropped(serialize_model):
    with pytest.warns(Notice, match="dropped from the text: 3"):
        lm = NgramLM.train(["<s> a <unk> b </s>", "b </s> a"], order=3)
    assert serialize_model(lm) == serialize_model(NgramLM.train(["a <unk> b", "b a"], order=3))
    assert lm.log_prob("<s> a </s> b </s>") == lm.log_prob("a b")
    assert lm.log_prob("a never b") == lm.log_prob("a <unk> b")


@pytest.mark.parametrize(
    "options", [{"min_count": 2}, {"vocab_size": 2}, {"vocabulary": ["b", "a", "<s>", "a"]}]
)
def test_words_outside_the_vocabulary_are_counted_as_unk(serialize_model, options):
    with pytest.warns(Notice, match=r"counted as <unk>: 2 \(2 distinct\)"):
        actual = NgramLM.train(["a b c", "a d b a"], order=2, **options)
    expected = NgramLM.train(["a b <unk>", "a <unk> b a"], order=2)
    assert serialize_model(actual) == serialize_model(expected)


def test_vocabulary_file_keeps_unseen_words(write_file):
    path = write_file("\ufeffA\r\nb\r\n\r\nunseen\r\n", "words.txt")
    lm = NgramLM.train(["a b"], order=2, vocabulary=path, lowercase=True)
    assert sorted(lm.vocabulary[3:]) == ["a", "b", "unseen"]
    assert dict(lm.next_words("a", None))["unseen"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "order must be at least 1"),
        ({"order": 65}, "order must be at most 64"),
        ({"smoothing": "kn"}, "smoothing must be one of 'kneser-ney'"),
        ({"k": 2}, '`k` belongs to smoothing="add-k"'),
        ({"smoothing": "absolute", "discount": 1.5}, "at most 1"),
        ({"smoothing": "add-k", "k": math.nan}, "k must be above 0"),
        ({"prune": [1, 0]}, "never decrease"),
        ({"order": 2, "prune": [0, 0, 1]}, "up to 2 thresholds"),
        ({"memory": 512}, "at least 1MB"),
        ({"memory": "lots"}, "a size such as"),
        ({"threads": 0}, "threads must be at least 1"),
        ({"tokenizer": "spaces"}, "tokenizer must be one of"),
        ({"vocabulary": ["a"], "min_count": 2}, "either"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        NgramLM.train(EXAMPLE_CORPUS, **options)


@pytest.mark.parametrize("field", ["k", "misspelled"])
def test_extension_rejects_an_unknown_estimator_field(field):
    counts = NgramCounts.train(EXAMPLE_CORPUS, order=2)._native
    with pytest.raises(TypeError, match=f"unknown field `{field}`"):
        counts.estimate_model({"smoothing": "mle", "prune": [], field: 1.0}, Job())
