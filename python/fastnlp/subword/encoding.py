"""The options of encoding, and the result of `Tokenizer.annotate`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ..ragged import Ragged


class ExtraEncodeOptions(TypedDict, total=False):
    """The keywords that `Tokenizer.encode` collects in `**options`, where they are documented."""

    max_length: int | None
    dropout: float
    seed: int | None
    threads: int | None
    progress: bool | None


class TokenizeOptions(ExtraEncodeOptions, total=False):
    """The keywords of `Tokenizer.encode` other than `add_special_tokens`."""

    parse_special: bool


class EncodeOptions(TokenizeOptions, total=False):
    """All keywords of `Tokenizer.encode`."""

    add_special_tokens: bool


@dataclass(frozen=True)
class Encoding[Array]:
    """The inputs of a neural model, as `Tokenizer.annotate` returns them.

    For one text, each field is a NumPy array with an entry for each token. For a source, each field
    is a `Ragged` with a row for each record, or with `padding` an array with a row for each record.

    Attributes:
        ids: The token ids, as `uint32`.
        type_ids: The type id of each token, as `uint8`. It distinguishes the texts of a pair.
        offsets: The start and the end of each token, as `uint32` character offsets into the text
            that it came from. Padding and the special tokens of the template have (0, 0).
        attention_mask: 0 for padding and 1 for every other token, as `uint8`.
    """

    ids: Array
    type_ids: Array
    offsets: Array
    attention_mask: Array


def pad_rows(rows: Ragged[Any], width: int, fill_value: int) -> NDArray[Any]:
    """Returns an array with each of `rows` padded on the right to `width` with `fill_value`."""
    import numpy as np

    padded = np.full((len(rows), width, *rows.values.shape[1:]), fill_value, rows.values.dtype)
    padded[np.arange(width) < rows.lengths[:, None]] = rows.values
    return padded
