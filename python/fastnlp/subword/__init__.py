"""Subword tokenizers: BPE, WordPiece and Unigram."""

from .configs import ModelType as ModelType
from .counts import WordCounts
from .encoding import Encoding
from .formats import ExportFormat as ExportFormat
from .formats import LoadFormat as LoadFormat
from .tokenizer import Tokenizer

__all__ = ["Encoding", "Tokenizer", "WordCounts"]
