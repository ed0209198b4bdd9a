"""The behavior that naive Bayes and logistic regression share."""

import numpy as np
import pytest

from fastnlp import LogisticRegression, NaiveBayes

pytestmark = pytest.mark.parametrize("model_class", [NaiveBayes, LogisticRegression])
LABELS = ["x", "y"]


def test_the_model_does_not_depend_on_the_thread_count(model_class, large_file, serialize_model):
    lines = large_file.read_text().splitlines()
    labels = [len(line) % 3 for line in lines]
    model = model_class.train(lines, labels, threads=1)
    assert serialize_model(model_class.train(lines, labels, threads=3)) == serialize_model(model)
    assert model.predict(lines[:300]) == list(map(model.predict, lines[:300]))


@pytest.mark.parametrize(
    ("source", "labels", "options", "message"),
    [
        ([], [], {}, "empty"),
        (["", "!"], LABELS, {}, "no tokens"),
        (["a b", "b c"], LABELS, {"min_count": 5}, "lower `min_count`"),
        (np.full((2, 2), np.nan), LABELS, {}, "NaN"),
        (np.eye(2), None, {}, "`labels` is required when the source is a feature matrix"),
        (np.eye(2), LABELS, {"ngrams": 2}, "`ngrams` does not apply to a feature matrix"),
    ],
)
def test_invalid_training_input_is_rejected(model_class, source, labels, options, message):
    with pytest.raises(ValueError, match=message):
        model_class.train(source, labels, **options)


def test_a_model_of_a_matrix_needs_a_matrix_of_the_same_width(model_class):
    model = model_class.train(np.eye(2), LABELS)
    with pytest.raises(ValueError, match="not text"):
        model.predict("a")
    with pytest.raises(ValueError, match="has 2 features"):
        model.predict(np.eye(3))
