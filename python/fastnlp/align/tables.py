"""The parameters of IBM Models 3 to 5, as NumPy arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from .._internal.arrays import FloatArray

if TYPE_CHECKING:
    from .._core._align import FertilityArrays

#: The layout of the flat table is defined in rust/core/src/align/fertility/layout.rs.
_INSERTION_INDEX = 1
_FERTILITY_OFFSET = 2
_FERTILITY_ROW_LENGTH = 10


@dataclass(frozen=True, repr=False)
class Tables:
    """The parameters of one direction, p(generated sentence | conditioning sentence).

    Arrays that are indexed by word follow `words`, and have one more entry for unknown words.

    Attributes:
        words: The vocabulary of both languages.
        insertion: The probability that a word is followed by one that NULL generates.
        null: The probability that NULL generates each word.
        fertility: By word and count from 0 to 9: the probability that it generates that many words.
        given_classes: Each word's class in the conditioning language. The last class is that of
            unknown words and of the start of the sentence.
        generated_classes: Each word's class in the generated language.
        first: The distortion. In Model 3, it is indexed by the generated length minus 1, the
            conditioning position and the generated position. In Models 4 and 5, it applies to the
            first word that a word generates. Model 4 indexes it by the class of the previous word
            with nonzero fertility, the class of the generated word, and its displacement from the
            center of the previous word's positions. Model 5 indexes it by the class of the
            generated word and the displacement in vacancies, and normalizes these weights over the
            available positions.
        later: In Models 4 and 5, the distortion of the other words that a word generates, by their
            class and their displacement from the one before. None in Model 3.
        reach: The column of displacement 0, and the maximum displacement. Longer ones are clamped.
    """

    words: list[str]
    insertion: float
    null: FloatArray
    fertility: FloatArray
    given_classes: NDArray[np.uint8]
    generated_classes: NDArray[np.uint8]
    first: FloatArray
    later: FloatArray | None
    reach: int

    @classmethod
    def _from_arrays(cls, model: str, arrays: FertilityArrays) -> Self:
        table = np.asarray(arrays["table"])
        null = np.asarray(arrays["null_translations"])
        class_count = arrays["class_count"]
        max_length = arrays["max_length"]
        distortion_offset = _FERTILITY_OFFSET + _FERTILITY_ROW_LENGTH * len(null)
        distortion = table[distortion_offset:]
        if model == "ibm3":
            head = distortion.reshape(max_length, max_length, max_length)
            non_head = None
        else:
            head, non_head = np.split(distortion.reshape(-1, 2 * max_length + 1), [-class_count])
            if model == "ibm4":
                head = head.reshape(class_count, class_count, -1)
        return cls(
            words=arrays["words"],
            insertion=float(table[_INSERTION_INDEX]),
            null=null,
            fertility=table[_FERTILITY_OFFSET:distortion_offset].reshape(-1, _FERTILITY_ROW_LENGTH),
            given_classes=np.asarray(arrays["conditioning_classes"]),
            generated_classes=np.asarray(arrays["generated_classes"]),
            first=head,
            later=non_head,
            reach=max_length,
        )
