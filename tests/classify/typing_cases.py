"""Static checks of the public types. mypy checks this file; it is never run."""

from pathlib import Path
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import fastnlp
from fastnlp.classify import ClassScores
from fastnlp.compat import fasttext


def check_result_types(model: fastnlp.Classifier, rows: fastnlp.SparseMatrix) -> None:
    assert_type(model.predict("a text"), str)
    assert_type(model.predict(["a text"]), list[str | None])
    assert_type(model.predict([["a", "text"]]), list[str | None])
    assert_type(model.predict(Path("texts.txt")), list[str | None])
    assert_type(model.predict(fastnlp.Corpus("texts.txt")), list[str | None])
    assert_type(model.predict(rows), list[str | None])
    assert_type(model.predict(np.eye(2, dtype=np.float32)), list[str | None])
    assert_type(model.predict_proba("a text"), NDArray[np.float32])
    assert_type(model.predict_top("a text"), list[tuple[str, float]])
    assert_type(model.predict_top(["a text"]), list[list[tuple[str, float]]])
    assert_type(model.evaluate("test.csv"), ClassScores)
    assert_type(fasttext.load_model("model.bin").predict("a text")[0], tuple[str, ...])
    assert_type(fasttext.load_model("model.bin").predict(["a text"])[0], list[list[str]])


def check_accepted_calls(vectors: fastnlp.WordVectors, counts: fastnlp.LabelCounts) -> None:
    assert_type(fastnlp.NaiveBayes.train(counts, model="complement"), fastnlp.NaiveBayes)
    assert_type(fastnlp.FastText.train("a.csv", vectors=vectors), fastnlp.FastText)
    fastnlp.LogisticRegression.train(["a", "b"], [0, 1], ngrams=(1, 2), class_weight={0: 2})
    fastnlp.RuleClassifier({"billing": ["refund"], "bug": "/error/"})


def check_rejected_calls(model: fastnlp.Classifier) -> None:
    model.predict(3)  # type: ignore[call-overload]
    fastnlp.NaiveBayes.train("a.csv", model="multinominal")  # type: ignore[arg-type]
    fastnlp.NaiveBayes.train("a.csv", class_weight="even")  # type: ignore[arg-type]
    fastnlp.LogisticRegression.train("a.csv", algorithm="adam")  # type: ignore[arg-type]
    fastnlp.LogisticRegression.train("a.csv", ngram=2)  # type: ignore[call-arg]
    fastnlp.FastText.train("a.csv", loss="hinge")  # type: ignore[arg-type]
    fastnlp.Vectorizer.train("a.txt", weighting="tf-idf")  # type: ignore[arg-type]
    fastnlp.Vectorizer.train("a.txt", tokenizer="word")  # type: ignore[arg-type]
