"""`fastnlp.compat.fasttext` and fastText's file format, against fastText itself."""

import itertools
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import fastnlp
from fastnlp import FastText, FormatError
from fastnlp.compat import fasttext as compat
from tests.classify.samples import FASTTEXT_PREPROCESSING

EDGE_CASES = [
    "",
    "naïve 日本語 ŝtring ✓",
    "a\0b\x0bc\u00a0d",
    "the __label__cooking line",
    "x" * 3000,
]


@pytest.fixture
def peer():
    return pytest.importorskip("fasttext")


@pytest.fixture(scope="module")
def train_path(labeled_texts, tmp_path_factory):
    path = tmp_path_factory.mktemp("fasttext") / "train.txt"
    lines = (f"__label__{label} {text}\n" for text, label in zip(*labeled_texts[0], strict=True))
    path.write_text("".join(lines), encoding="utf-8")
    return path


def has_same_predictions(peer_model, compat_model, native_model, text):
    expected = dict(zip(*peer_model.predict(text, k=-1), strict=True))
    actual = dict(zip(*compat_model.predict(text, k=-1), strict=True))
    _, expected_top = peer_model.predict(text, k=2, threshold=0.3)
    _, actual_top = compat_model.predict(text, k=2, threshold=0.3)
    expected_row = [expected.get(f"__label__{label}", 0) for label in native_model.labels]
    return (
        actual == pytest.approx(expected, abs=1e-5)
        and actual_top == pytest.approx(expected_top, abs=1e-5)
        and compat_model.predict([text])[0] == peer_model.predict([text])[0]
        and (
            "</s>" in text
            or native_model.predict_proba(text) == pytest.approx(expected_row, abs=1e-4)
        )
    )


def assert_matches_peer(peer_model, path, texts, loss):
    native_model, compat_model = fastnlp.load(path), compat.load_model(path)
    assert compat_model.labels == peer_model.labels
    assert compat_model.words == peer_model.words
    texts = [*texts[:15], *EDGE_CASES, "the </s> telescope"]
    mismatches = [
        text
        for text in texts
        if not has_same_predictions(peer_model, compat_model, native_model, text)
    ]
    # These losses use a sigmoid table, and rounding can move a score to the adjacent entry.
    assert len(mismatches) <= (1 if loss in ("ova", "ns") else 0), mismatches
    for text, method in itertools.product(texts, ["get_sentence_vector", "get_word_vector"]):
        expected = getattr(peer_model, method)(text)
        assert np.allclose(getattr(compat_model, method)(text), expected, atol=1e-4)


@pytest.mark.parametrize("quantization", [None, {}, {"cutoff": 2000, "qnorm": True, "dsub": 3}])
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "softmax"},
        {"loss": "hs", "minn": 2, "maxn": 4},
        {"loss": "hs", "wordNgrams": 2},
        {"loss": "ova", "wordNgrams": 3},
        {"loss": "ns", "wordNgrams": 2, "minn": 1, "maxn": 2},
    ],
)
def test_a_fasttext_file_gives_fasttexts_predictions(
    peer, train_path, labeled_texts, tmp_path, options, quantization
):
    # Each of fastText's threads initializes a tenth of the matrix, so it needs ten.
    peer_model = peer.train_supervised(
        str(train_path), dim=60, bucket=3000, epoch=20, lr=0.5, thread=10, verbose=0, **options
    )
    if quantization is not None:
        peer_model.quantize(**quantization)
    path = tmp_path / "model.bin"
    peer_model.save_model(str(path))
    assert_matches_peer(peer_model, path, labeled_texts[1][0], options["loss"])
    expected_scores = peer_model.test(str(train_path))
    assert compat.load_model(path).test(train_path) == pytest.approx(expected_scores, abs=0.01)
    pickle.loads(pickle.dumps(fastnlp.load(path))).export(tmp_path / "exported")
    assert (tmp_path / "exported").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "options", [{}, {"loss": "hs", "char_ngrams": (2, 4)}, {"loss": "ova", "ngrams": 1}, {"dim": 3}]
)
def test_fasttext_loads_an_exported_model(peer, labeled_texts, tmp_path, options):
    train_set, (test_texts, _) = labeled_texts
    model = FastText.train(*train_set, buckets=50_000, **FASTTEXT_PREPROCESSING, **options)
    path = tmp_path / "model.bin"
    model.export(path)
    assert_matches_peer(peer.load_model(str(path)), path, test_texts, options.get("loss"))
    texts = test_texts + EDGE_CASES
    assert np.allclose(
        fastnlp.load(path).predict_proba(texts), model.predict_proba(texts), atol=1e-5
    )


@pytest.fixture
def model_path(train_path, tmp_path):
    model = compat.train_supervised(
        input=str(train_path), lr=1, epoch=40, word_ngrams=2, bucket=5000, dim=10, thread=2
    )
    model.save_model(tmp_path / "model.bin")
    return tmp_path / "model.bin"


def test_only_the_compat_module_adds_epsilon_and_stops_at_the_end_marker(model_path, monkeypatch):
    monkeypatch.setattr(compat.FastText, "eprint", lambda _: None)
    model = compat.FastText._FastText(str(model_path))
    labels, probabilities = model.predict(text="point the telescope at a star in the sky", k=-1)
    assert labels[0] == "__label__astronomy"
    assert probabilities.sum() == pytest.approx(1 + 5e-5, abs=1e-6)
    assert (model.predict("a </s> telescope")[1] == model.predict("a")[1]).all()
    native_model = fastnlp.load(model_path)
    assert (
        native_model.predict_proba("a </s>\ntelescope") != native_model.predict_proba("a")
    ).all()


def test_a_model_is_sent_to_workers_as_its_path(model_path):
    model = compat.load_model(model_path)
    payload = bytes(ForkingPickler.dumps(model))
    assert len(payload) < 500
    assert pickle.loads(payload).labels == model.labels
    FastText.train(["a", "b"], ["x", "y"], ngrams=1, **FASTTEXT_PREPROCESSING).export(model_path)
    with pytest.raises(FormatError, match="was replaced"):
        pickle.loads(payload)


def test_invalid_arguments_raise_value_error(model_path, tmp_path):
    model = compat.load_model(model_path)
    with pytest.raises(ValueError, match="one line at a time"):
        model.predict("a\nb")
    with pytest.raises(ValueError, match="k must be at least 1"):
        model.predict("a", k=0)
    with pytest.raises(ValueError, match="cannot be opened"):
        compat.load_model(tmp_path / "missing")
