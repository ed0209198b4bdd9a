"""Logistic regression."""

import numpy as np
import pytest

from fastnlp import LogisticRegression, Notice


@pytest.mark.parametrize("l1", [0, 1])
@pytest.mark.parametrize("class_count", [2, 3, 20, 70])
def test_lbfgs_converges_to_a_zero_subgradient(class_count, l1):
    rng, l2 = np.random.default_rng(class_count), 0.3
    rows = rng.normal(size=(400, 6)) * [1, 1, 10, 0.1, 1, 0]
    sample_weights = rng.random(400)
    label_ids = (rows @ rng.normal(size=(6, class_count))).argmax(1)
    label_ids[:class_count] = np.arange(class_count)
    labels = [f"{label_id:02}" for label_id in label_ids]
    model = LogisticRegression.train(
        rows, labels, l1=l1, l2=l2, weights=sample_weights, tolerance=0
    )

    probabilities, weights = model.predict_proba(rows), model.weights
    errors = (probabilities - np.eye(class_count)[label_ids]) * sample_weights[:, None]
    errors = errors[:, -len(model.bias) :]
    gradient = rows.T @ errors + 2 * l2 * weights
    subgradient = np.where(
        weights, gradient + l1 * np.sign(weights), np.maximum(abs(gradient) - l1, 0)
    )
    assert abs(subgradient).max() < 0.1
    assert abs(errors.sum(axis=0)).max() < 0.05
    log_likelihood = sample_weights @ np.log(probabilities[range(400), label_ids])
    penalty = l2 * (weights**2).sum() + l1 * abs(weights).sum()
    assert model.history[-1] == pytest.approx(penalty - log_likelihood, rel=1e-5)


@pytest.mark.parametrize("class_count", [2, 5])
def test_probabilities_equal_scikit_learns(labeled_texts, class_count):
    peer = pytest.importorskip("sklearn.linear_model").LogisticRegression(
        alpha=0.1, tol=1e-8, class_weight="balanced", max_iter=1000
    )
    (train_texts, labels), (test_texts, _) = labeled_texts
    if class_count == 2:
        labels = [label if label == "astronomy" else "other" for label in labels]
    model = LogisticRegression.train(train_texts, labels, class_weight="balanced", tolerance=1e-7)
    assert len(model.labels) == class_count
    train_rows = model.vectorizer.transform(train_texts).to_scipy().astype(float)
    test_rows = model.vectorizer.transform(test_texts).to_scipy().astype(float)
    actual = model.predict_proba(test_texts)
    assert np.allclose(actual, peer.fit(train_rows, labels).predict_proba(test_rows), atol=2e-3)
    assert np.allclose(model.predict_proba(test_rows), actual, atol=1e-6)


@pytest.mark.parametrize("l1", [0, 0.05])
def test_sgd_approaches_the_minimum_of_lbfgs(labeled_texts, l1):
    train_set, test_set = labeled_texts
    lbfgs = LogisticRegression.train(*train_set, algorithm="lbfgs", l1=l1)
    sgd = LogisticRegression.train(*train_set, algorithm="sgd", epochs=40, l1=l1)
    assert sgd.history[-1] == pytest.approx(lbfgs.history[-1], rel=0.15)
    assert sgd.evaluate(*test_set).accuracy >= lbfgs.evaluate(*test_set).accuracy - 0.05 > 0.7


def test_training_falls_back_to_sgd_beyond_the_memory_budget(large_file, serialize_model):
    lines = large_file.read_text().splitlines()
    labels = ["w5" in line.split() for line in lines]
    with pytest.warns(Notice, match="trained by SGD"):
        model = LogisticRegression.train(lines, labels, memory="4MB", epochs=2)
    in_memory_model = LogisticRegression.train(lines, labels, algorithm="sgd", epochs=2)
    assert serialize_model(model) == serialize_model(in_memory_model)
    assert model.evaluate(lines, labels).accuracy > 0.99
    assert dict(model.top_features("True", 1)).keys() == {"w5"}


def test_the_extension_rejects_an_unknown_option(monkeypatch):
    """These options are a flattened struct, which needs its own check in Rust."""
    options = {"l1": 0, "l2": 0.1, "iterations": 9, "tolerance": 0.1, "momentum": 1}
    monkeypatch.setattr("fastnlp.classify.logistic.validate_lbfgs_options", lambda *_: options)
    with pytest.raises(TypeError, match="momentum"):
        LogisticRegression.train(["a", "b"], ["x", "y"])
