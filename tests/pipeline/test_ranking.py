"""Percentiles over stored rows."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastnlp.pipeline import Perplexity
from fastnlp.pipeline.ranking import reject_by_rank
from fastnlp.pipeline.rows import KEPT, RowStore

SCORES = st.sampled_from([-2.5, -0.0, 0.0, 1, 1 + 1e-15, 7, math.inf, math.nan])


@given(
    st.lists(st.lists(SCORES, max_size=9), min_size=1, max_size=3),
    st.integers(0, 49),
    st.integers(50, 100),
)
def test_radix_selection_keeps_the_same_scores_as_sorting(tmp_path_factory, lm, shards, low, high):
    paths = [tmp_path_factory.getbasetemp() / f"{index}.rows" for index in range(len(shards))]
    for path, scores in zip(paths, shards, strict=True):
        np.array([[KEPT, 0, score] for score in scores], float).tofile(path)
    store = RowStore(paths, step_count=1)
    reject_by_rank(store, Perplexity(lm, percentile=(low, high)), 0)
    actual = [
        score
        for chunk in store.iter_chunks()
        for verdict, _, score in chunk.rows
        if verdict == KEPT
    ]
    scores = sorted(score for shard in shards for score in shard if not math.isnan(score))
    assert (
        sorted(actual) == scores[round(len(scores) * low / 100) : round(len(scores) * high / 100)]
    )
