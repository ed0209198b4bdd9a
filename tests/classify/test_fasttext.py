"""Training fastText models, and predicting with them."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import fastnlp
from fastnlp import FastText, FormatError, Notice

#: In descending order. A processor that has one of these has all later ones.
X86_SIMD_LEVELS = ("avx512", "avx2", "sse4.2")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "hs"},
        {"loss": "ova"},
        {"char_ngrams": (3, 4)},
        {"learning_rate": 1, "epochs": 60},
    ],
)
def test_training_on_a_small_corpus_is_accurate_and_deterministic(
    labeled_texts, options, serialize_model
):
    (texts, labels), test_set = labeled_texts
    model = FastText.train(texts, labels, threads=1, **options)
    assert model.evaluate(*test_set).accuracy > 0.75
    assert model.history[-1] < model.history[0] / 2
    threaded_model = FastText.train(iter(texts), labels, threads=3, **options)
    assert serialize_model(threaded_model) == serialize_model(model)


def test_explanations_sum_to_the_log_odds(labeled_texts):
    model = FastText.train(*labeled_texts[0], char_ngrams=(3, 3))
    text = "set a telescope in the oven"
    (_, first), (_, second) = model.predict_top(text, 2)
    total = sum(contribution for _, contribution in model.explain(text, None))
    assert total == pytest.approx(np.log(first / second), abs=1e-3)
    assert "telescope" in dict(model.explain(text, 2, label="astronomy"))


def test_one_vs_all_predicts_several_labels():
    texts = ["red ball", "red cube", "blue ball", "blue cube"] * 5
    labels = [["r", "b"], "r", "b", "none"] * 5
    model = FastText.train(texts, labels, loss="ova")
    assert dict(model.predict_top("red ball", threshold=0.5)).keys() == {"r", "b"}
    assert model.evaluate(texts, labels).accuracy == 1


def test_class_weights_shift_the_probabilities():
    model = FastText.train(["a", "a"] * 50, ["x", "y"] * 50, class_weight={"y": 4})
    assert model.predict_proba("a")[1] == pytest.approx(0.8, abs=0.1)


def test_pretrained_vectors_generalize_to_unseen_words():
    vectors = fastnlp.WordVectors.from_arrays(
        ["good", "fine", "bad", "poor"], [[1, 0], [1, 0], [0, 1], [0, 1]]
    )
    model = FastText.train(
        ["good", "bad"], ["+", "-"], vectors=vectors, learning_rate=0.5, ngrams=1
    )
    assert model.predict(["fine", "poor"]) == ["+", "-"]


def test_a_bad_learning_rate_is_reported(labeled_texts):
    with pytest.raises(ValueError, match="diverged; lower or omit `learning_rate`"):
        FastText.train(*labeled_texts[0], learning_rate=1e6)
    with pytest.warns(Notice, match="near that of guessing"):
        FastText.train(*labeled_texts[0], learning_rate=0.01, epochs=1, buckets=100)


def test_export_rejects_preprocessing_that_fasttext_lacks(tmp_path):
    with pytest.raises(ValueError, match="its predictions would differ"):
        FastText.train(["a", "b"], ["x", "y"]).export(tmp_path / "model.bin")


def test_truncated_and_unsupervised_files_are_rejected(tmp_path):
    path = tmp_path / "model.bin"
    FastText.train(["a", "b"], ["x", "y"], buckets=100).export(path, prepared=True)
    data = path.read_bytes()
    # Byte 36 is the kind of model, and 2 is skip-gram.
    for corrupt_data, message in [
        (data[:30], "truncated"),
        (data[:-1], "truncated"),
        (data[:36] + b"\2" + data[37:], "word vectors"),
    ]:
        path.write_bytes(corrupt_data)
        with pytest.raises(FormatError, match=message):
            fastnlp.load(path)


#: These cover each loss, both kinds of update, both caches, and dimensions with a partial block.
SIMD_OPTION_SETS = [
    {},
    {"dim": 70},
    {"dim": 21, "loss": "hs", "char_ngrams": (2, 4)},
    {"dim": 3, "loss": "ova"},
    {"dim": 37, "learning_rate": 1},
]
SIMD_SCRIPT = """
import pickle, sys, fastnlp
texts, labels, option_sets, models = pickle.load(sys.stdin.buffer)
trained = [fastnlp.FastText.train(texts, labels, **options) for options in option_sets]
predictions = [(model.predict_proba(texts), model.embed(texts)) for model in models]
pickle.dump((fastnlp.info()["simd"], trained, predictions), sys.stdout.buffer)
"""


def list_supported_simd_levels():
    best_level = fastnlp.info()["simd"]
    if best_level in X86_SIMD_LEVELS:
        return [*X86_SIMD_LEVELS[X86_SIMD_LEVELS.index(best_level) :], "baseline"]
    return list(dict.fromkeys([best_level, "baseline"]))


@pytest.mark.filterwarnings("ignore:the loss stayed near")
@pytest.mark.parametrize("level", list_supported_simd_levels())
def test_training_and_prediction_agree_at_each_simd_level(labeled_texts, level):
    texts, labels = (column[:200] for column in labeled_texts[0])
    option_sets = [{"epochs": 10, "buckets": 5000, **options} for options in SIMD_OPTION_SETS]
    models = [FastText.train(texts, labels, **options) for options in option_sets]
    process = subprocess.run(
        [sys.executable, "-c", SIMD_SCRIPT],
        input=pickle.dumps((texts, labels, option_sets, models)),
        env=os.environ | {"FASTNLP_SIMD": level},
        stdout=subprocess.PIPE,
        check=True,
    )
    actual_level, trained_models, predictions = pickle.loads(process.stdout)
    assert actual_level == level
    for expected, trained, (probabilities, vectors), options in zip(
        models, trained_models, predictions, option_sets, strict=True
    ):
        # The one-vs-all sigmoid is a table, and rounding can move a score to the adjacent entry.
        table_step = 1 / 128 if options.get("loss") == "ova" else 0
        expected_probabilities = expected.predict_proba(texts)
        assert np.allclose(probabilities, expected_probabilities, atol=1e-5 + table_step)
        assert np.allclose(vectors, expected.embed(texts), atol=1e-5)
        assert trained.history == pytest.approx(expected.history, rel=1e-3)
        assert np.allclose(
            trained.predict_proba(texts), expected_probabilities, atol=1e-3 + table_step
        )
