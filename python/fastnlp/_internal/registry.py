"""The class of each kind of model that a model file can hold."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from .. import _core

if TYPE_CHECKING:
    from ..model import Model

#: The kinds that each package defines. Importing the package registers their classes.
PACKAGE_KINDS = {
    "subword": ("tokenizer", "word-counts"),
    "features": ("vectorizer",),
    "lm": ("ngram-lm", "ngram-counts", "compact-lm", "loglinear-lm", "mixture-lm"),
    "vectors": ("word-vectors", "word2vec", "pmi-vectors", "cooccurrences"),
    "classify": (
        "naive-bayes",
        "label-counts",
        "logistic-regression",
        "fasttext",
        "rule-classifier",
    ),
    "brown": ("brown-clusters", "class-lm"),
    "topics": ("lda", "author-topics", "plsa", "lsa", "topic-counts"),
    "align": ("aligner", "alignment-counts"),
    "tag": ("hmm", "hmm-counts", "crf"),
    "translate": ("noisy-channel",),
    "neural": (
        "neural-lm",
        "seq2seq",
        "bert",
        "bert-classifier",
        "bert-tagger",
        "elmo",
        "elmo-classifier",
        "elmo-tagger",
    ),
}

#: The classes that have been imported, by kind.
registered_classes: dict[str, type[Model]] = {}


def find_model_class(kind: str) -> type[Model]:
    """Returns the class that is stored as `kind`, and imports its package if necessary."""
    if kind not in registered_classes:
        for package, kinds in PACKAGE_KINDS.items():
            if kind in kinds:
                importlib.import_module(f"fastnlp.{package}")
    if kind not in registered_classes:
        raise _core.FormatError(f"this fastnlp has no model of kind {kind!r}; upgrade fastnlp")
    return registered_classes[kind]
