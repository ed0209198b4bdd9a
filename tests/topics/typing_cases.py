"""Checked by mypy, and not run. A `type: ignore` comment marks a call that must be rejected."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

from fastnlp import LDA, LSA, PLSA
from fastnlp.topics import TopicScores


def check_result_types(counts: NDArray[np.int64]) -> None:
    model = LDA.train(["a text"], method="online", stop_words=None)
    assert_type(model, LDA)
    assert_type(model.transform(counts), NDArray[np.float32])
    assert_type(model.top_words(), list[list[str]])
    assert_type(model.evaluate("held-out.txt"), TopicScores)
    assert_type(model.updated(model.expected_counts(counts)), LDA)
    assert_type(PLSA.sweep("corpus.txt"), list[TopicScores])
    assert_type(LSA.train(counts).similar_documents(0), list[tuple[int, float]])


def check_rejected_calls() -> None:
    LDA.train("corpus.txt", method="variational")  # type: ignore[arg-type]
    LDA.train("corpus.txt", tokenizer="word")  # type: ignore[arg-type]
    PLSA.train("corpus.txt", stopwords=None)  # type: ignore[call-arg]
    LSA.train(3)  # type: ignore[arg-type]
