"""Texts as sparse feature vectors, for classifiers and topic models."""

from .options import (
    FeatureExtractor,
    FeatureOptions,
    NgramSizes,
    Weighting,
    make_feature_extractor,
    validate_ngram_sizes,
)
from .vectorizer import Vectorizer

__all__ = [
    "FeatureExtractor",
    "FeatureOptions",
    "NgramSizes",
    "Vectorizer",
    "Weighting",
    "make_feature_extractor",
    "validate_ngram_sizes",
]
