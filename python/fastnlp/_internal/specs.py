"""The compound arguments and results that the families share with the extension module.

A source is an iterable of `SourceSpec`s, which are opened in order. `kind` selects the reader.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .. import _core
    from .._core._common import FileOptions


class FileSpec(NamedTuple):
    """A file that the core opens and parses."""

    path: Path
    options: FileOptions

    @property
    def kind(self) -> str:
        """The tag that selects the reader."""
        return "file"


class ArrowSpec(NamedTuple):
    """A column that implements the Arrow PyCapsule interface."""

    column: object
    #: With `first_row`, locates a record in error messages.
    name: str | Path
    first_row: int = 0
    skip_nulls: bool = False

    @property
    def kind(self) -> str:
        """The tag that selects the reader."""
        return "arrow"


class ItemsSpec(NamedTuple):
    """Python strings, or sequences of tokens."""

    items: Iterable[object]

    @property
    def kind(self) -> str:
        """The tag that selects the reader."""
        return "items"


class BatchesSpec(NamedTuple):
    """Records that a `_core.Reader` has already decoded."""

    batches: _core.Batches

    @property
    def kind(self) -> str:
        """The tag that selects the reader."""
        return "batches"


type SourceSpec = FileSpec | ArrowSpec | ItemsSpec | BatchesSpec


class CsrArrays(NamedTuple):
    """A sparse matrix in compressed sparse row format. The arrays are C-contiguous."""

    #: The entries of row `i` are at `offsets[i]:offsets[i + 1]` of `columns` and `values`.
    offsets: NDArray[np.uint64]
    columns: NDArray[np.uint32]
    values: NDArray[np.float32]
    column_count: int


class StoredTensor(NamedTuple):
    """A tensor that is memory-mapped from a safetensors file."""

    #: The safetensors name of the element type, such as "F32".
    dtype: str
    shape: list[int]
    #: The raw bytes, which `numpy.asarray` wraps without a copy.
    data: _core.ArrayView
