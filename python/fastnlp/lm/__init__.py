"""Language models and n-gram counts."""

from .base import END, START, UNKNOWN, LanguageModel, ScoresCallback
from .compact import CompactLM
from .counts import HeldOutRow, NgramCounts
from .loglinear import LogLinearLM
from .mixture import MixtureLM
from .native import NativeLM
from .ngram import NgramLM
from .options import Smoothing
from .results import Evaluation, RecordScores, TokenScores

__all__ = [
    "END",
    "START",
    "UNKNOWN",
    "CompactLM",
    "Evaluation",
    "HeldOutRow",
    "LanguageModel",
    "LogLinearLM",
    "MixtureLM",
    "NativeLM",
    "NgramCounts",
    "NgramLM",
    "RecordScores",
    "ScoresCallback",
    "Smoothing",
    "TokenScores",
]
