"""`Ragged`, compared with a list of lists."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnlp import Ragged


@given(st.lists(st.lists(st.integers(0, 9), max_size=4), max_size=8), st.slices(8))
def test_indexing_slicing_and_iteration_match_a_list_of_lists(rows, row_slice):
    ragged = Ragged.from_lengths(
        np.array([value for row in rows for value in row]), [len(row) for row in rows]
    )
    assert ragged.tolist() == [row.tolist() for row in ragged] == rows
    assert ragged[row_slice].tolist() == rows[row_slice]
    assert [ragged[index].tolist() for index in range(-len(rows), 0)] == rows
    assert pickle.loads(pickle.dumps(ragged)) == ragged
    with pytest.raises(IndexError):
        ragged[len(rows)]


@pytest.mark.parametrize("offsets", [[], [1, 3], [0, 2], [0, 3, 2, 3]])
def test_invalid_offsets_are_rejected(offsets):
    with pytest.raises(ValueError, match="offsets"):
        Ragged(np.arange(3), offsets)
