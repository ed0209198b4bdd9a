import numpy as np
import pytest

from fastnlp import WordVectors


@pytest.fixture(scope="session")
def grid_vectors():
    """Word `w3_7` is near the sum of two directions, so analogies have answers despite the noise.

    Every ninth word also has a variant in the other case.
    """
    rng = np.random.default_rng(0)
    rows, columns = rng.normal(size=(2, 40, 24))
    matrix = (rows[:, None] + columns).reshape(-1, 24) + rng.normal(size=(1600, 24)) * 0.7
    words = [
        f"{'wW'[(row + column) % 5 == 0]}{row}_{column}"
        for row in range(40)
        for column in range(40)
    ]
    case_variants = [word.swapcase() for word in words[::9]]
    return WordVectors.from_arrays([*words, *case_variants], np.vstack([matrix, matrix[::9] + 0.1]))
