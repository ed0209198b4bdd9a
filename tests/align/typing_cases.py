"""Checked by mypy, and never run. A `type: ignore` marks a call that must be rejected."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import fastnlp

pairs = [("the house", "das haus")]
aligner = fastnlp.Aligner.train(pairs, model="fast_align")
assert_type(aligner, fastnlp.Aligner)
assert_type(aligner.align(pairs), list[list[tuple[int, int]]])
assert_type(aligner.align(pairs, 0.5, posteriors=True), list[list[tuple[int, int, float]]])
assert_type(aligner.align_pair("a", "b", "union"), list[tuple[int, int]])
assert_type(aligner.score(pairs), NDArray[np.float32])
assert_type(aligner.log_prob("a", "b", [0]), float)

fastnlp.Aligner.train(pairs, model="ibm9")  # type: ignore[arg-type]
fastnlp.symmetrize("forward", "reverse", "intersect")  # type: ignore[arg-type]
fastnlp.Bitext("corpus.tsv", errors="ignore")  # type: ignore[arg-type]
aligner.align(pairs, "grow")  # type: ignore[call-overload]
aligner.export("lexicon.tsv", probability=0.1)  # type: ignore[call-arg]
