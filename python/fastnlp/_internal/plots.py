"""Matplotlib helpers that the plotting methods share."""

from collections.abc import Sequence
from typing import Any

#: Text options that stop Matplotlib from parsing words as math or TeX markup.
LITERAL_TEXT_OPTIONS = {"parse_math": False, "usetex": False}


def create_axes(width: float, height: float) -> Any:
    """Returns the axes of a new figure of `width` by `height` inches, which needs no display."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("plots need fastnlp-rs[plots]") from error
    return Figure(figsize=(width, height), layout="constrained").subplots()


def plot_heat_map(
    values: Any, rows: Sequence[str], columns: Sequence[str], label: str, axes: Any = None
) -> Any:
    """Plots a `rows` by `columns` matrix of `values` from 0 to 1, and returns the axes.

    `label` is the label of the color bar. If `axes` is None, a new figure is created.
    """
    if axes is None:
        axes = create_axes(*(min(2.5 + 0.28 * len(words), 30) for words in (columns, rows)))
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=1)
    axes.xaxis.tick_top()
    axes.set_xticks(
        range(len(columns)),
        columns,
        rotation=60,
        ha="left",
        rotation_mode="anchor",
        **LITERAL_TEXT_OPTIONS,
    )
    axes.set_yticks(range(len(rows)), rows, **LITERAL_TEXT_OPTIONS)
    axes.tick_params(length=0)
    axes.figure.colorbar(image, ax=axes, shrink=0.6, label=label)
    return axes
