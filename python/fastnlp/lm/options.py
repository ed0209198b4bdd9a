"""Validation of the options of counting and smoothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, cast

from .. import _core
from .._internal.typing import StrPath
from .._internal.validation import get_choices, validate_choice, validate_float, validate_int
from ..corpus import Corpus
from ..messages import Message, Parameter

if TYPE_CHECKING:
    from .._core._ngram import CountOptions, EstimatorOptions

#: A method of estimating probabilities from n-gram counts.
type Smoothing = Literal["kneser-ney", "absolute", "add-k", "mle", "stupid-backoff"]

#: The smoothing method that each parameter belongs to.
_PARAMETER_METHODS = {"k": "add-k", "discount": "absolute", "alpha": "stupid-backoff"}
#: A discount of None is estimated for each order.
_PARAMETER_DEFAULTS = {"k": 1.0, "discount": None, "alpha": 0.4}


def make_count_options(
    order: int,
    min_count: int,
    vocab_size: int | None,
    vocabulary: StrPath | Iterable[str] | None,
) -> CountOptions:
    """Validates the options of counting, and reads `vocabulary` if it is a path."""
    if vocabulary is not None and (min_count != 1 or vocab_size is not None):
        raise ValueError(
            Message(
                t"pass either {Parameter('vocabulary')}, or {Parameter('min_count')} and "
                t"{Parameter('vocab_size')}"
            )
        )
    if isinstance(vocabulary, str | os.PathLike):
        lines = Corpus(vocabulary, format="lines")
        # `bytes.split` splits only at ASCII white space, as the core does.
        vocabulary = [word.decode() for line in lines for word in str(line).encode().split()]
    words = None if vocabulary is None else list(vocabulary)
    if words is not None and not (words and all(isinstance(word, str) for word in words)):
        raise ValueError(
            Message(t"{Parameter('vocabulary')} must be one or more words, or a file of them")
        )
    return {
        "order": validate_int("order", order, 1, _core.MAX_ORDER),
        "min_count": validate_int("min_count", min_count, 0),
        "vocab_size": None if vocab_size is None else validate_int("vocab_size", vocab_size, 1),
        "vocabulary": words,
    }


def make_estimator_options(
    smoothing: Smoothing,
    parameters: dict[str, float | None],
    prune: int | Sequence[int] | None,
    order: int,
) -> EstimatorOptions:
    """Validates the options of estimation. `parameters` holds `k`, `discount` and `alpha`."""
    options: dict[str, object] = {
        "smoothing": validate_choice("smoothing", smoothing, get_choices(Smoothing))
    }
    for name, value in parameters.items():
        method = _PARAMETER_METHODS[name]
        if method == smoothing and value is None:
            options[name] = _PARAMETER_DEFAULTS[name]
        elif method == smoothing:
            options[name] = validate_float(name, value, max_value=1e9 if name == "k" else 1)
        elif value is not None:
            raise ValueError(
                Message(
                    t"{Parameter(name)} belongs to {Parameter('smoothing', method)}, "
                    t"not {smoothing!r}"
                )
            )
    options["prune"] = _validate_prune_thresholds(prune, order)
    return cast("EstimatorOptions", options)


def _validate_prune_thresholds(prune: int | Sequence[int] | None, order: int) -> list[int]:
    if isinstance(prune, Iterable):
        thresholds = [validate_int("prune", threshold, 0) for threshold in prune]
    else:
        thresholds = [] if prune is None else [0, validate_int("prune", prune, 0)][:order]
    if len(thresholds) > order or thresholds != sorted(thresholds):
        raise ValueError(
            Message(
                t"{Parameter('prune')} takes up to {order} thresholds that never decrease, "
                t"not {thresholds}"
            )
        )
    return thresholds
