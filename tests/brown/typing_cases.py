"""Static checks of the public signatures. Run mypy on this file; it is never executed."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

from fastnlp import BrownClusters, ClassLM


def check_clusters(clusters: BrownClusters) -> None:
    assert_type(BrownClusters.train("corpus.txt", tokenizer="words", memory="1GB"), BrownClusters)
    assert_type(ClassLM.train("corpus.txt", clusters), ClassLM)
    assert_type(clusters["cat"], str)
    assert_type(clusters.counts, NDArray[np.uint64])
    assert_type(clusters.merges[0].loss, float)

    BrownClusters.train("corpus.txt", tokenizer="word")  # type: ignore[arg-type]
    clusters.export("paths", format="path")  # type: ignore[arg-type]
