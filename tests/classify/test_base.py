"""The prediction and evaluation methods that all classifiers share."""

import pytest

from fastnlp import Corpus, LogisticRegression, Notice, RuleClassifier
from tests.classify.samples import LABELS, TEXTS


@pytest.fixture
def model():
    return RuleClassifier({"a": "a", "b": "b"}, "c")


def test_evaluation_includes_labels_that_the_model_lacks(model):
    with pytest.warns(Notice, match="a label that the model lacks, such as 'd': 1"):
        scores = model.evaluate(list("aabbx"), list("abbdc"))
    assert scores.accuracy == 0.6
    assert scores.labels == list("abcd")
    assert scores.confusion == [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]]
    assert scores.by_label["a"] == (0.5, 1, 2 / 3, 1, 2)
    assert scores.macro_f1 == pytest.approx((2 / 3 + 0.5 + 1) / 4)


@pytest.mark.parametrize(
    ("labels", "message"), [(["a"], "but 1 labels"), ([0, 1], "model's labels")]
)
def test_evaluation_rejects_labels_that_do_not_match(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.evaluate(["a b", "b c"], labels)


def test_predict_top_omits_labels_below_the_threshold(model):
    assert model.predict_top(["a", ""], 2, threshold=0.5) == [[("a", 1)], [("c", 1)]]


def test_an_empty_source_gives_empty_results(model):
    assert model.predict([]) == []
    assert model.predict_proba([]).shape == (0, 3)


def test_a_skipped_record_has_no_label(write_file):
    model = LogisticRegression.train(TEXTS, LABELS)
    with pytest.warns(Notice):
        actual = model.predict(Corpus(write_file(b"fine\n\xff\n\n"), errors="skip"))
    assert actual == ["pos", None, "pos"]
