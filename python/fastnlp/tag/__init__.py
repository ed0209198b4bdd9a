"""Sequence labeling: hidden Markov models, conditional random fields and lattice algorithms."""

from .crf import CRF
from .evaluation import TagScores, evaluate_tags
from .external import make_external_tagger, read_tagged_words
from .hmm import HMM, HmmCounts
from .lattice import Decoded, Lattice
from .sentences import Column, SentenceFormat, Sentences
from .tagger import Tagger

__all__ = [
    "CRF",
    "HMM",
    "Column",
    "Decoded",
    "HmmCounts",
    "Lattice",
    "SentenceFormat",
    "Sentences",
    "TagScores",
    "Tagger",
    "evaluate_tags",
    "make_external_tagger",
    "read_tagged_words",
]
