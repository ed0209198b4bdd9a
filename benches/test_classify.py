"""Classifiers against scikit-learn, fastText and fasttext-new, starting from raw text."""

import gc
import importlib
import operator
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pytest

import fastnlp
from harness import Workload, compare_with_module, read_lines

CompareBenchmark = Callable[..., None]
GetDataPath = Callable[[str], Path]
CORPORA = ["20news", "imdb", "sst2"]
#: fastText's options for a model like a quality filter, and for one like a language identifier.
MODEL_OPTIONS = {
    "bigrams": {"wordNgrams": 2, "epoch": 2, "lr": 0.5},
    "subwords": {"dim": 16, "minn": 2, "maxn": 4, "loss": "hs", "epoch": 8, "lr": 1},
}


def read_texts_and_labels(path: Path) -> tuple[list[str], list[str]]:
    rows = [line.split("\t", 1) for line in read_lines(path)]
    return [text for _, text in rows], [label for label, _ in rows]


def format_accuracy(predictions: Iterable[str], labels: list[str]) -> str:
    names = (prediction.removeprefix("__label__") for prediction in predictions)
    return f"{sum(map(operator.eq, names, labels, strict=True)) / len(labels):.1%}"


def get_split_paths(data: GetDataPath, corpus: str) -> list[Path]:
    return [data(f"classify/{corpus}.{split}.tsv") for split in ("train", "test")]


def write_fasttext_input(train_path: Path, directory: Path) -> Path:
    path = directory / f"{train_path.stem}.fasttext"
    lines = (f"__label__{line}\n" for line in read_lines(train_path))
    path.write_text("".join(lines), encoding="utf-8")
    return path


def make_sklearn_pipeline(class_name: str) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    if class_name == "NaiveBayes":
        return make_pipeline(CountVectorizer(), MultinomialNB(alpha=0.1))
    return make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(alpha=0.1))


def prepare_linear_model(tool: str, class_name: str, train_path: Path, test_path: Path) -> Workload:
    train_set = read_texts_and_labels(train_path)
    texts, labels = read_texts_and_labels(test_path)
    if tool == "fastnlp":
        importlib.import_module("numpy")
        train = getattr(fastnlp, class_name).train
    else:
        train = make_sklearn_pipeline(class_name).fit
    return Workload(
        lambda: train(*train_set).predict(texts),
        lambda predictions: format_accuracy(predictions, labels),
    )


@pytest.mark.parametrize("corpus", CORPORA)
@pytest.mark.parametrize(
    ("class_name", "job", "target"),
    [("NaiveBayes", "naive Bayes", 15), ("LogisticRegression", "logistic regression", 8)],
)
def test_linear(
    compare_benchmark: CompareBenchmark,
    data: GetDataPath,
    corpus: str,
    class_name: str,
    job: str,
    target: int,
) -> None:
    compare_with_module(
        compare_benchmark,
        f"{job}, train and predict",
        corpus,
        prepare_linear_model,
        "sklearn",
        [class_name, *get_split_paths(data, corpus)],
        target=target,
        rounds=3,
    )


def prepare_training(tool: str, train_path: Path, test_path: Path) -> Workload:
    """fastText is tuned, and has the ten threads that it needs to initialize its matrix."""
    texts, labels = read_texts_and_labels(test_path)
    if tool == "fastnlp":
        return Workload(
            lambda: fastnlp.FastText.train(train_path),
            lambda model: format_accuracy(model.predict(texts), labels),
        )
    ngram_size = 1 if "20news" in train_path.name else 2
    options = {"epoch": 25, "lr": 1, "wordNgrams": ngram_size, "thread": 10, "verbose": 0}
    return Workload(
        lambda: importlib.import_module(tool).train_supervised(str(train_path), **options),
        lambda model: format_accuracy([top[0] for top in model.predict(texts)[0]], labels),
    )


@pytest.mark.parametrize("corpus", CORPORA)
def test_training(
    compare_benchmark: CompareBenchmark, data: GetDataPath, workspace: Path, corpus: str
) -> None:
    train_path, test_path = get_split_paths(data, corpus)
    compare_with_module(
        compare_benchmark,
        "fastText training",
        corpus,
        prepare_training,
        "fasttext",
        [write_fasttext_input(train_path, workspace), test_path],
        target=5,
        rounds=1,
    )


def prepare_prediction(
    tool: str, is_batch: bool, model_path: Path, train_path: Path, test_path: Path
) -> Workload:
    """Predicts through fastText's API, with a file that fastText trained.

    Each round loads the model again and warms it up on the training texts only, so no cache has
    seen the timed texts.
    """
    module = importlib.import_module("fastnlp.compat.fasttext" if tool == "fastnlp" else tool)
    texts, labels = read_texts_and_labels(test_path)
    model: Any = None

    def reload_model() -> None:
        nonlocal model
        model = None  # Frees the previous model first, so that it does not add to the peak memory.
        model = module.load_model(str(model_path))
        model.predict(read_texts_and_labels(train_path)[0])
        gc.collect()

    def predict_labels() -> Any:
        predict = model.predict
        return predict(texts)[0] if is_batch else [predict(text)[0] for text in texts]

    return Workload(
        predict_labels,
        lambda predictions: format_accuracy([top[0] for top in predictions], labels),
        reload_model,
    )


@pytest.mark.parametrize(
    ("job", "peer", "target"),
    [
        ("a batch", "fasttext", 5),
        ("a text a call", "fasttext", 2),
        ("a batch, against a port", "fasttext_new", 2),
    ],
)
@pytest.mark.parametrize(
    ("corpus", "model_name"),
    [("imdb", "bigrams"), ("20news", "subwords"), ("sst2", "bigrams"), ("sst2", "subwords")],
)
def test_predicting(
    compare_benchmark: CompareBenchmark,
    data: GetDataPath,
    workspace: Path,
    corpus: str,
    model_name: str,
    job: str,
    peer: str,
    target: int,
) -> None:
    pytest.importorskip("fasttext")
    train_path, test_path = get_split_paths(data, corpus)
    model_path = workspace / f"{corpus}.{model_name}.bin"
    if not model_path.exists():
        input_path = write_fasttext_input(train_path, workspace)
        call = f"train_supervised({str(input_path)!r}, thread=10, **{MODEL_OPTIONS[model_name]})"
        code = f"import fasttext; fasttext.{call}.save_model({str(model_path)!r})"
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    compare_with_module(
        compare_benchmark,
        f"fastText prediction, {job}",
        f"{corpus} {model_name}",
        prepare_prediction,
        peer,
        ["batch" in job, model_path, train_path, test_path],
        target=target,
        rounds=3,
    )
