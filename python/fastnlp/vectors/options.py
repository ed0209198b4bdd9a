"""The option types and the validation that several vector classes share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .._internal.validation import validate_float, validate_int

if TYPE_CHECKING:
    from .._core._vectors import ContextOptions

type VectorFormat = Literal["word2vec", "word2vec-binary", "glove"]
type DecodingErrors = Literal["strict", "replace"]
#: 3CosAdd or 3CosMul (Levy and Goldberg 2014).
type AnalogyMethod = Literal["add", "multiply"]

MAX_DIM = 1 << 16


def validate_context_options(
    window: int | None, dynamic_window: bool, sample: float, min_count: int, seed: int
) -> ContextOptions:
    """Returns the options that decide which words are in a word's context."""
    return {
        "window": None if window is None else validate_int("window", window, 1, 10_000),
        "dynamic_window": bool(dynamic_window) and window is not None,
        "sample": validate_float("sample", sample, allow_zero=True, max_value=1),
        "min_count": validate_int("min_count", min_count, 0),
        "seed": validate_int("seed", seed, 0),
    }
