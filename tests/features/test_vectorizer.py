"""The vectorizer, against a reference implementation and scikit-learn."""

import collections
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import Vectorizer

TOKEN_LISTS = st.lists(
    st.lists(st.sampled_from(["a", "b", "é日", "a-rather-long-word"]), max_size=8),
    min_size=1,
    max_size=6,
)


def list_ngrams(sequence, size_range):
    sizes = range(size_range[0], size_range[1] + 1) if size_range else []
    return [
        sequence[start : start + size]
        for size in sizes
        for start in range(len(sequence) - size + 1)
    ]


def count_features(words, ngrams, char_ngrams):
    word_features = [" ".join(ngram) for ngram in list_ngrams(words, ngrams)]
    char_features = [
        f"[{ngram}]" for word in words for ngram in list_ngrams(f" {word} ", char_ngrams)
    ]
    return collections.Counter(word_features + char_features)


@given(
    TOKEN_LISTS, st.sampled_from([(1, 1), (1, 3), (2, 2)]), st.sampled_from([None, (1, 2), (3, 5)])
)
def test_rows_equal_the_reference(texts, ngrams, char_ngrams):
    texts = [*texts, ["a", "b"]]
    text_counts = [count_features(words, ngrams, char_ngrams) for words in texts]
    frequencies = collections.Counter(name for counts in text_counts for name in counts)
    for weighting in ("counts", "binary", "tfidf"):
        model = Vectorizer.train(texts, ngrams=ngrams, char_ngrams=char_ngrams, weighting=weighting)
        names = model.vocabulary
        assert sorted(names) == sorted(frequencies)
        expected = np.array([[counts[name] for name in names] for counts in text_counts], float)
        if weighting == "binary":
            expected = expected > 0
        elif weighting == "tfidf":
            idf = [1 + math.log((1 + len(texts)) / (1 + frequencies[name])) for name in names]
            expected = np.where(expected, 1 + np.log(expected.clip(1)), 0) * idf
            expected /= np.linalg.norm(expected, axis=1, keepdims=True).clip(1e-9)
        assert np.allclose(model.transform(texts).toarray(), expected, atol=1e-6)


def test_words_keep_their_combining_marks_and_apostrophes():
    model = Vectorizer.train(["नमस्ते दुनिया, తెలుగు Don't"])
    assert model.vocabulary == ("नमस्ते", "दुनिया", "తెలుగు", "don't")


def test_limits_apply_to_document_frequency():
    texts = ["c a a a", "b c", "b c d"]
    assert Vectorizer.train(texts, min_count=2).vocabulary == ("c", "b")
    assert Vectorizer.train(texts, max_features=1).vocabulary == ("c",)


def test_hashing_counts_unseen_words():
    texts = ["c a a a", "b c", "b c d"]
    rows = Vectorizer.train(texts, buckets=3, weighting="counts").transform([*texts, "new", ""])
    assert rows.shape == (5, 3)
    assert rows.toarray().sum(axis=1).tolist() == [4, 2, 3, 1, 0]


@pytest.mark.parametrize(
    ("options", "expected_names"),
    [
        ({"ngrams": None}, ["ngrams", "char_ngrams"]),
        ({"buckets": 9, "min_count": 2}, ["min_count", "max_features", "buckets"]),
        ({"min_count": 5}, ["min_count"]),
        ({"buckets": 2**28, "memory": "2MB"}, ["buckets", "memory"]),
    ],
)
def test_errors_name_their_parameters(options, expected_names):
    with pytest.raises(ValueError) as error:
        Vectorizer.train(["a b"], **options)
    assert [parameter.name for parameter in error.value.args[0].parameters] == expected_names


def test_a_pickle_with_the_former_module_name_loads():
    data = pickle.dumps(Vectorizer.train(["a b"]), protocol=2)
    former_data = data.replace(b"fastnlp.features.vectorizer", b"fastnlp.classify.vectorizer")
    assert former_data != data
    assert pickle.loads(former_data).vocabulary == ("a", "b")


def test_rows_equal_scikit_learns_and_share_memory_with_scipy(labeled_texts):
    peer = pytest.importorskip("sklearn.feature_extraction.text").TfidfVectorizer(
        token_pattern=r"\S+", ngram_range=(1, 2), sublinear_tf=True, min_df=2
    )
    (train_texts, _), (test_texts, _) = labeled_texts
    model = Vectorizer.train(train_texts, ngrams=2, min_count=2, tokenizer="whitespace")
    expected = peer.fit(train_texts).transform(test_texts).toarray()
    peer_columns = [peer.vocabulary_[name] for name in model.vocabulary]
    rows = model.transform(test_texts)
    scipy_rows = rows.to_scipy()
    assert np.allclose(scipy_rows.toarray(), expected[:, peer_columns], atol=1e-6)
    assert np.shares_memory(scipy_rows.data, rows.data)
    assert np.shares_memory(scipy_rows.indices, rows.indices)
    assert scipy_rows.has_canonical_format
