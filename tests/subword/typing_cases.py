"""Static checks of the public types. mypy checks this file, and nothing runs it."""

from pathlib import Path
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

from fastnlp import Ragged, Tokenizer, WordCounts


def check_result_types(tokenizer: Tokenizer) -> None:
    assert_type(Tokenizer.train(WordCounts.train(["a"]), model="unigram"), Tokenizer)
    assert_type(tokenizer.encode("a", max_length=3), list[int])
    assert_type(tokenizer.encode(["a"]), Ragged[np.uint32])
    assert_type(tokenizer.encode(Path("texts.txt")), Ragged[np.uint32])
    assert_type(tokenizer.decode([1, 2]), str)
    assert_type(tokenizer.decode([[1, 2]]), list[str])
    assert_type(tokenizer.decode(tokenizer.encode(["a"])), list[str])
    assert_type(tokenizer.annotate("a", "b").ids, NDArray[np.unsignedinteger])
    assert_type(tokenizer.annotate(["a"]).ids, Ragged[np.unsignedinteger])
    assert_type(tokenizer.annotate(["a"], padding=True).ids, NDArray[np.unsignedinteger])


def check_rejected_calls(tokenizer: Tokenizer) -> None:
    Tokenizer.train(["a"], model="unigrams")  # type: ignore[arg-type]
    WordCounts.train(["a"], model="word-piece")  # type: ignore[arg-type]
    Tokenizer.load("tokenizer.json", format="hugging-face")  # type: ignore[arg-type]
    tokenizer.export("tokenizer.model", "sentencepiece")  # type: ignore[arg-type]
    tokenizer.tokenize("a", max_length="3")  # type: ignore[arg-type]
    tokenizer.tokenize("a", maxlength=3)  # type: ignore[call-arg]
