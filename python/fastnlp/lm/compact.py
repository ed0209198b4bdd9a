"""Back-off models in KenLM's binary layouts."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from .. import _core
from .._internal.job import Job
from .._internal.typing import StrPath
from .._internal.validation import validate_choice
from .counts import format_sizes
from .native import BackoffLM

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class CompactLM(BackoffLM, kind="compact-lm", native=_core.BinaryModel):
    """A back-off model in one of KenLM's binary layouts.

    `NgramLM.compact` returns one, and so does `fastnlp.load` for a KenLM binary file. The layouts
    do not record the smoothing method, so the scores are assumed to be probabilities.

    Args:
        native: The model in the extension module. The constructor is not for direct use.

    Examples:
        >>> import fastnlp
        >>> lm = fastnlp.NgramLM.train(["a b", "a c"], order=2, smoothing="add-k")
        >>> lm.compact()
        <CompactLM of order 2, array trie: 6 words, 11 n-grams>
    """

    _native: _core.BinaryModel

    def __init__(self, native: _core.BinaryModel) -> None:
        super().__init__(native.to_predictor())
        self._native = native

    @functools.cached_property
    def vocabulary(self) -> Sequence[str]:
        """`<unk>`, `<s>`, `</s>`, and then the words in an unspecified order.

        Raises:
            ValueError: The KenLM file was built without its list of words.
        """
        self._check_word_list()
        return super().vocabulary

    def export(self, path: StrPath, format: Literal["kenlm"] = "kenlm") -> None:
        """Writes a KenLM binary file in the model's layout. It does not record preprocessing.

        Args:
            path: The file to write.
            format: Only "kenlm" is supported.
        """
        validate_choice("format", format, ("kenlm",))
        self._native.export(path, Job())
        self._warn_if_preprocessing_is_lost()

    def __repr__(self) -> str:
        layout = self.options["layout"]
        return f"<CompactLM of order {self.order}, {layout}: {format_sizes(self.sizes)}>"

    def _check_word_list(self) -> None:
        if not self._native.has_word_list():
            raise ValueError("this file was built without its words, so it can only score text")

    def _compute_distribution(self, context: list[str], bos: bool) -> NDArray[np.float32]:
        self._check_word_list()
        return super()._compute_distribution(context, bos)
