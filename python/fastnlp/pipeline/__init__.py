"""Scoring, filtering and selecting the records of a corpus."""

from .pipeline import Pipeline
from .selection import select
from .steps import Alignment, Duplicates, Label, Perplexity, Step
from .summary import Summary

__all__ = [
    "Alignment",
    "Duplicates",
    "Label",
    "Perplexity",
    "Pipeline",
    "Step",
    "Summary",
    "select",
]
