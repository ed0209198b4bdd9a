"""Word vectors: training, files, nearest neighbors and evaluation."""

from .base import WordVectors
from .counts import Cooccurrences, PmiVectors
from .options import VectorFormat
from .word2vec import Word2Vec

__all__ = ["Cooccurrences", "PmiVectors", "VectorFormat", "Word2Vec", "WordVectors"]
