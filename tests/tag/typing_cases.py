"""Static checks of the public signatures. Run mypy on this file; it is never executed."""

from pathlib import Path
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

from fastnlp import CRF, HMM, Lattice, Ragged
from fastnlp.tag import TagScores


def check_taggers(crf: CRF, hmm: HMM, ids: NDArray[np.int64]) -> None:
    assert_type(CRF.train("train.conll", algorithm="perceptron", format="conll"), CRF)
    assert_type(crf.tag("a dog", decoding="posterior"), list[str])
    assert_type(crf.evaluate(Path("test.conll")), TagScores)
    assert_type(crf.lattice("a dog").viterbi().score, float)
    assert_type(crf.lattice("a dog").k_best(2)[0].labels, NDArray[np.int32])
    assert_type(crf.lattice(["a dog"]).marginals(), Ragged[np.float32])
    assert_type(crf.lattice(["a dog"]).k_best(2)[0][0].score, float)
    assert_type(hmm.log_prob("a dog"), float)
    assert_type(hmm.log_prob(["a dog"]), NDArray[np.float64])
    assert_type(hmm.log_prob(ids), float | NDArray[np.float64])

    CRF.train("train.conll", algorithm="lbgfs")  # type: ignore[arg-type]
    HMM.train("train.conll", format="conll-u")  # type: ignore[arg-type]
    crf.tag("a dog", decoding="viterby")  # type: ignore[arg-type]
    crf.export("weights", format="csv")  # type: ignore[arg-type]


def check_lattices(scores: NDArray[np.float32], batch: Ragged[np.float32]) -> None:
    assert_type(Lattice(batch, scores).posterior_decode(), Ragged[np.int32])
    assert_type(Lattice(scores, scores, lengths=[1, 1]).log_partition(), NDArray[np.float64])
