"""Text classification."""

import sys

from .. import features
from ..features import Vectorizer
from .base import Classifier
from .bayes import LabelCounts, NaiveBayes
from .evaluation import ClassScores
from .fasttext import FastText
from .linear import LinearClassifier
from .logistic import LogisticRegression
from .rules import RuleClassifier

__all__ = [
    "ClassScores",
    "Classifier",
    "FastText",
    "LabelCounts",
    "LinearClassifier",
    "LogisticRegression",
    "NaiveBayes",
    "RuleClassifier",
    "Vectorizer",
]

# Pickles from earlier versions refer to `Vectorizer` by the name of its former module.
sys.modules[f"{__name__}.vectorizer"] = features
