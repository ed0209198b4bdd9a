"""The selection of a topic model's vocabulary, and matrices as input."""

import collections

import numpy as np
import pytest

import fastnlp
from fastnlp import LDA, LSA, PLSA
from tests.support.corpus import TOPICS

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")
PARAGRAPHS = [
    paragraph for text in TOPICS.values() for paragraph in text.splitlines() if len(paragraph) > 200
]


def train_model(source, **options):
    return PLSA.train(source, topics=2, iterations=1, **options)


def test_unfiltered_text_loses_its_stop_words_with_a_notice():
    with pytest.warns(fastnlp.Notice, match="words left out: .* rare words and"):
        model = train_model(PARAGRAPHS)
    assert {"the", "of", "is", "and", "that"} <= set(model.removed["stop"])
    assert {"telescope", "soil", "query", "train"} <= set(model.vocabulary)
    assert {"1", "c"} <= set(model.removed["symbol"]) and len(model.removed["rare"]) > 100
    unfiltered = train_model(PARAGRAPHS, stop_words=None, min_count=1)
    removed_words = [word for words in model.removed.values() for word in words]
    assert sorted([*model.vocabulary, *removed_words]) == sorted(unfiltered.vocabulary)


def test_small_corpus_loses_its_stop_words():
    assert {"as", "that", "with", "are", "be"} <= set(train_model(PARAGRAPHS[::4]).removed["stop"])


def test_stop_words_are_derived_in_an_unknown_language():
    rot13 = str.maketrans("abcdefghijklmnopqrstuvwxyz", "nopqrstuvwxyzabcdefghijklm")
    expected = set(train_model(PARAGRAPHS).removed["stop"])
    encoded_model = train_model([paragraph.lower().translate(rot13) for paragraph in PARAGRAPHS])
    actual = {word.translate(rot13) for word in encoded_model.removed["stop"]}
    # Only bursty function words, such as pronouns, are recognized by their spelling.
    assert len(actual) > 50 and actual ^ expected <= {"may", "was", "you", "their"}


def test_bursty_short_word_is_not_a_stop_word():
    """The words "qq" and "zz" occur in the same documents, but only "zz" repeats within them."""
    texts = [f"{text} qq zz zz zz" if "water" in text else text for text in PARAGRAPHS]
    model = train_model(texts)
    assert "qq" in model.removed["stop"] and "zz" in model.vocabulary


def test_filtered_text_loses_no_words():
    vocabulary = set(train_model(PARAGRAPHS).vocabulary)
    texts = [[word for word in text.lower().split() if word in vocabulary] for text in PARAGRAPHS]
    document_frequencies = collections.Counter(word for text in texts for word in set(text))
    texts = [[word for word in text if document_frequencies[word] > 2] for text in texts]
    model = train_model(texts)
    assert not any(model.removed.values())
    assert set(model.vocabulary) == {word for text in texts for word in text}


def test_frequency_limits_and_lists_remove_words():
    texts = ["a b c", "a b d", "a c", "a b"]
    model = train_model(texts, min_count=2, max_share=0.8, extra_stop_words=["C"])
    assert model.vocabulary == ("b",)
    assert model.removed == {"stop": ["c"], "symbol": [], "common": ["a"], "rare": ["d"]}
    assert train_model(texts, max_words=2, stop_words=["a"]).vocabulary == ("b", "c")


def test_least_certain_stop_words_are_named_and_can_be_kept():
    with pytest.warns(fastnlp.Notice, match="keep_words") as notices:
        model = train_model(PARAGRAPHS)
    _, _, word = str(notices[0].message).rpartition(", ")
    assert word not in model.vocabulary
    assert set(train_model(PARAGRAPHS, keep_words=[word.upper()]).vocabulary) == {
        word,
        *model.vocabulary,
    }
    rare_word = model.removed["rare"][-1]
    limited_vocabulary = train_model(PARAGRAPHS, keep_words=[rare_word], max_words=9).vocabulary
    assert rare_word in limited_vocabulary and len(limited_vocabulary) == 9


@pytest.mark.parametrize(
    "contents",
    [b"the\ndon't\n", b"\xef\xbb\xbfThe\r\n\r\nDON'T", b"the, don't", b"# cat\nthe | cat\ndon't"],
)
def test_stop_word_files_may_have_commas_and_comments(write_file, contents):
    path = write_file(contents, "stop.csv")
    assert train_model(["The cat don't"], stop_words=path).vocabulary == ("cat",)


def test_missing_or_empty_stop_word_file_is_an_error(write_file):
    with pytest.raises(FileNotFoundError, match='stop_words="auto"'):
        train_model(["a"], stop_words="english")
    with pytest.raises(ValueError, match="no words"):
        train_model(["a"], stop_words=write_file("\n"))


@pytest.mark.parametrize("model_class", [LDA, LSA])
def test_sparse_matrix_keeps_every_column(model_class):
    matrix = pytest.importorskip("scipy.sparse").csr_array(np.array([[2, 0, 1], [0, 0, 3]]))
    matrix.data[1] = 0
    model = model_class.train(matrix, topics=2, vocabulary=["a", "b", "c"])
    assert model.vocabulary == ("a", "b", "c")
    assert (model.transform(matrix) == model.transform(["A a", "c c c"])).all()
    with pytest.raises(ValueError, match="2 columns"):
        model.transform(np.eye(2))
