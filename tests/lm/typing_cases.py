"""Checked by mypy, not by pytest. Each `type: ignore` marks a call that must be rejected."""

from pathlib import Path
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

from fastnlp import CompactLM, LanguageModel, LogLinearLM, MixtureLM, NgramCounts, NgramLM, Ragged
from fastnlp.lm import Evaluation, RecordScores


def check_scoring(lm: LanguageModel) -> None:
    assert_type(lm.log_prob("a text"), float)
    assert_type(lm.log_prob(["a text"]), NDArray[np.float64])
    assert_type(lm.log_prob(Path("texts.txt"), bos=False), NDArray[np.float64])
    assert_type(lm.token_scores("a text").orders, NDArray[np.uint8])
    assert_type(lm.token_scores(["a text"]).log_probs, Ragged[np.float64])
    assert_type(lm.scores(["a text"]), RecordScores)
    assert_type(lm.evaluate("texts.txt"), Evaluation)
    assert_type(lm.next_words("a"), list[tuple[str, float]])


def check_training(counts: NgramCounts) -> None:
    lm = NgramLM.train(counts, smoothing="kneser-ney")
    assert_type(lm, NgramLM)
    assert_type(lm.compact(8), CompactLM)
    assert_type(counts + counts, NgramCounts)
    assert_type(MixtureLM.tune([lm], "held-out.txt").weights, tuple[float, ...])
    assert_type(LogLinearLM.train("texts.txt", lowercase=True), LogLinearLM)


def check_misspelled_choices(lm: NgramLM) -> None:
    NgramLM.train("texts.txt", smoothing="knesser-ney")  # type: ignore[arg-type]
    NgramCounts.train("texts.txt", tokenizer="spaces")  # type: ignore[arg-type]
    LogLinearLM.train("texts.txt", lowercased=True)  # type: ignore[call-arg]
    lm.export("model.arpa", format="apra")  # type: ignore[arg-type]
