"""Checked by mypy, and not run. A `type: ignore` comment marks a call that must be rejected."""

from typing import assert_type

import numpy as np
from numpy.typing import NDArray

from fastnlp import Cooccurrences, PmiVectors, Word2Vec, WordVectors

type Neighbors = list[tuple[str, float]]


def check_result_types(vectors: WordVectors) -> None:
    assert_type(vectors.most_similar("cat"), Neighbors)
    assert_type(vectors.most_similar([0.5, 1.0], k=3), Neighbors)
    assert_type(vectors.most_similar(vectors["cat"]), Neighbors)
    assert_type(vectors.most_similar(vectors.embed("a cat")), Neighbors)
    assert_type(vectors.most_similar(["cat", "dog"]), list[Neighbors])
    assert_type(vectors.most_similar(vectors.vocabulary, among=100), list[Neighbors])
    assert_type(vectors.most_similar([[0.5, 1.0]]), list[Neighbors])
    assert_type(vectors.most_similar(vectors.matrix), list[Neighbors])
    assert_type(vectors.most_similar(vectors[["cat", "dog"]]), list[Neighbors])
    assert_type(vectors.most_similar(vectors.embed(["a cat"])), list[Neighbors])
    assert_type(vectors.analogy("man", "king", "woman"), Neighbors)
    assert_type(vectors.analogy("man", "king", ["woman"]), list[Neighbors])
    assert_type(vectors.similarity("cat", "dog"), float)
    assert_type(vectors.similarity("cat", ["dog"]), NDArray[np.float32])
    assert_type(Word2Vec.train("corpus.txt", model="cbow"), Word2Vec)
    assert_type(PmiVectors.train(Cooccurrences.train("corpus.txt")), PmiVectors)


def check_rejected_calls(vectors: WordVectors) -> None:
    Word2Vec.train("corpus.txt", model="skip-gram")  # type: ignore[arg-type]
    Word2Vec.train("corpus.txt", loss="hs")  # type: ignore[arg-type]
    PmiVectors.train("corpus.txt", windows=2)  # type: ignore[call-arg]
    WordVectors.load("vectors.bin", format="binary")  # type: ignore[arg-type]
    vectors.export("vectors.vec", "vec")  # type: ignore[arg-type]
    vectors.analogy("man", "king", "woman", method="mul")  # type: ignore[call-overload]
