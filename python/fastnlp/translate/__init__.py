"""Machine translation: the interface of all translators, and the phrase-based model."""

from .base import TranslationScores, Translator
from .channel import NoisyChannel, Translation

__all__ = ["NoisyChannel", "Translation", "TranslationScores", "Translator"]
