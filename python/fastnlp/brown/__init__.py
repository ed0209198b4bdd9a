"""Brown clusters, and the class bigram language model."""

from .class_lm import ClassLM
from .clusters import BrownClusters

__all__ = ["BrownClusters", "ClassLM"]
