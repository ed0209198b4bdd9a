"""Static type checks of the shared public API. mypy checks this file; it is never run."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import fastnlp


def check_corpus_choices() -> None:
    fastnlp.Corpus("a.csv", format="csv", errors="skip")
    fastnlp.Corpus("a.csv", format="cvs")  # type: ignore[arg-type]
    fastnlp.Corpus("a.csv", errors="ignore")  # type: ignore[arg-type]


def check_loading() -> None:
    assert_type(fastnlp.info(), dict[str, Any])
    fastnlp.load("model.arpa", tokenizer="words")
    fastnlp.load("model.arpa", tokenizer="word")  # type: ignore[arg-type]


def check_ragged(rows: fastnlp.Ragged[np.uint32]) -> None:
    assert_type(rows[0], NDArray[np.uint32])
    assert_type(rows[1:], fastnlp.Ragged[np.uint32])
