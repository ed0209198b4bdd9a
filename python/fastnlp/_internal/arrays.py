"""NumPy type aliases and helpers. Importing this module imports NumPy."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .validation import validate_int

type FloatArray = NDArray[np.float32]
type Int64Array = NDArray[np.int64]


def top_k_indices(rows: Iterable[FloatArray], k: int) -> list[list[int]]:
    """Returns the indices of each row's `k` largest values. A tie goes to the lower index."""

    def select_indices(row: FloatArray) -> list[int]:
        indices = _core.select_top_k(np.ascontiguousarray(row), k)
        # The core ranks only positive values.
        return indices if len(indices) == k else np.argsort(-row, kind="stable")[:k].tolist()

    k = validate_int("k", k, 1)
    return list(map(select_indices, rows))
