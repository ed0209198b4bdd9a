"""Inputs and assertions that several test modules of this directory use."""

import pytest

#: Texts with markers, NULs and unusual white space.
EDGE_CASE_TEXTS = [
    "",
    " \t",
    "the <s> of </s> the",
    "<unk> the",
    "the\0 of the",
    "\0the of",
    "the\x0bof\xa0the",
    "é",
]


def sum_next_word_probabilities(lm, context, bos=True):
    return sum(probability for _, probability in lm.next_words(context, None, bos=bos))


def assert_normalized(lm, texts):
    """Asserts that the distribution after each prefix of `texts` sums to 1."""
    for words in map(str.split, texts):
        for end in range(len(words) + 1):
            assert sum_next_word_probabilities(lm, words[:end]) == pytest.approx(1, abs=1e-4)
