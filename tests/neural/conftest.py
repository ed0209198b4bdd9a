"""Trained models that several test modules share."""

import warnings

import pytest

from fastnlp import Bert, Notice, Seq2Seq

from .datasets import SMALL_SEQ2SEQ_OPTIONS, make_labeled_texts, make_reversal_pairs


@pytest.fixture(scope="package")
def small_bert():
    texts, _ = make_labeled_texts(50, 0)
    with warnings.catch_warnings(action="ignore", category=Notice):
        return Bert.train(texts, dim=32, layers=2, sequence_length=24, vocab_size=99, epochs=1)


@pytest.fixture(scope="package")
def translator():
    pairs = make_reversal_pairs(1500, 0)
    with warnings.catch_warnings(action="ignore", category=Notice):
        return Seq2Seq.train(pairs, architecture="gru", epochs=5, **SMALL_SEQ2SEQ_OPTIONS)
