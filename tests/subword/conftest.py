import random

import pytest

from fastnlp import Tokenizer
from tests.subword.support import MODEL_TYPES

CODE_POINT_RANGES = [
    (0, 0x250),
    (0x300, 0x370),
    (0x370, 0x700),
    (0x900, 0xE80),
    (0x1100, 0x1200),
    (0x1E00, 0x2200),
    (0x2460, 0x2600),
    (0x3000, 0x3400),
    (0x4E00, 0x5200),
    (0xAC00, 0xAD00),
    (0xF900, 0x10000),
    (0x1D400, 0x1D500),
    (0x1F300, 0x1FA00),
    # The gap excludes Unicode 18's cuneiform numerals, which are newer than the peer's tables.
    (0x10000, 0x12550),
    (0x12690, 0x30000),
]
EDGE_CASE_FRAGMENTS = [
    *("the", " ", " ", "  ", "\n", "\t", "'s", "'LL", "Hello", "12345", "----", "é", "e\u0301"),
    *("▁", "<s>", "<mask>", "[SEP]", "</s>", "<|endoftext|>", "İ", "ΟΣ"),
]


@pytest.fixture(scope="session")
def tokenizers_by_model(train_sentences):
    """A tokenizer of each model type, with 1,200 ids and the special token <|end|>."""
    return {
        model: Tokenizer.train(
            train_sentences, vocab_size=1200, model=model, special_tokens=["<|end|>"]
        )
        for model in MODEL_TYPES
    }


@pytest.fixture(scope="session")
def texts(held_out_sentences):
    """Ordinary sentences, followed by edge cases and 3,000 random texts in many scripts."""
    generator = random.Random(0)

    def sample_fragment():
        if generator.random() < 0.6:
            return generator.choice(EDGE_CASE_FRAGMENTS)
        return chr(generator.randrange(*generator.choice(CODE_POINT_RANGES)))

    return [
        "",
        *held_out_sentences,
        "a" * 300,
        *("-" * length for length in range(60)),
        *("".join(sample_fragment() for _ in range(generator.randrange(40))) for _ in range(3000)),
    ]
