"""A two-dimensional scatter plot of words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._internal.arrays import FloatArray
from .._internal.plots import LITERAL_TEXT_OPTIONS, create_axes
from .._internal.search import normalize_rows


def plot_words(words: Sequence[str], vectors: FloatArray, axes: Any) -> Any:
    """Plots `words` at the first two principal components of their unit vectors."""
    if axes is None:
        axes = create_axes(8, 6)
    # A column of zeros gives one-dimensional vectors a second component.
    units = np.pad(normalize_rows(vectors), [(0, 0), (0, 1)])
    left, singular_values, _ = np.linalg.svd(units - units.mean(axis=0), full_matrices=False)
    points = left[:, :2] * singular_values[:2]
    variance_ratios = singular_values[:2] ** 2 / max(float((singular_values**2).sum()), 1e-30)
    axes.scatter(*points.T, s=14)
    for word, point in zip(words, points, strict=True):
        axes.annotate(
            word, point, xytext=(4, 3), textcoords="offset points", **LITERAL_TEXT_OPTIONS
        )
    axes.set(
        xlabel=f"first component, {variance_ratios[0]:.0%} of the variance",
        ylabel=f"second component, {variance_ratios[1]:.0%}",
        xticks=[],
        yticks=[],
    )
    axes.margins(0.12)
    return axes.figure
