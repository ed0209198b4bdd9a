"""Converts texts and sentence pairs to token ids of lengths that the network can read."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...._internal.arrays import Int64Array
from ...._internal.job import emit_notice
from ....messages import Message, Parameter
from ....ragged import Ragged
from ....subword import Tokenizer
from ...autograd import Batch


class EncodedPairs(NamedTuple):
    """The token ids of both sides of a bitext."""

    sources: Ragged[np.uint32]
    targets: Ragged[np.uint32]

    @property
    def lengths(self) -> Int64Array:
        """The number of tokens in each pair, with one boundary token for each side."""
        return self.sources.lengths + self.targets.lengths + 2


def encode_texts(tokenizer: Tokenizer, texts: Sequence[str]) -> Ragged[np.uint32]:
    """Encodes with a leading space, so that a word has the same tokens at the start of a text."""
    prefixed = (f" {stripped}" if (stripped := text.strip()) else "" for text in texts)
    return tokenizer.encode(prefixed, add_special_tokens=False, progress=False)


def encode_all_pairs(
    tokenizer: Tokenizer, sides: Sequence[Sequence[str]], max_length: int
) -> EncodedPairs:
    """Encodes every pair, or raises `ValueError` if a side has more than `max_length` tokens."""
    pairs = EncodedPairs(*(encode_texts(tokenizer, texts) for texts in sides))
    lengths = np.maximum(pairs.sources.lengths, pairs.targets.lengths)
    if lengths.max(initial=0) > max_length:
        raise ValueError(
            f"pair {lengths.argmax()} has {lengths.max():,} tokens on a side, and the model "
            f"accepts at most {max_length}; split it into sentences"
        )
    return pairs


def encode_valid_pairs(
    tokenizer: Tokenizer, sides: Sequence[Sequence[str]], max_length: int, split_name: str
) -> EncodedPairs:
    """Encodes the pairs whose sides have 1 to `max_length` tokens, with a notice for the others."""
    encoded = [encode_texts(tokenizer, texts) for texts in sides]
    is_valid = np.all([(side.lengths > 0) & (side.lengths <= max_length) for side in encoded], 0)
    valid_indices = np.flatnonzero(is_valid)
    limit = Parameter("sequence_length", max_length)
    reason = Message(t"an empty side, or a side of more than {limit} tokens")
    if not len(valid_indices):
        raise ValueError(Message(t"every {split_name} pair has {reason}"))
    if skipped_count := len(is_valid) - len(valid_indices):
        emit_notice(Message(t"{split_name} pairs skipped for {reason}: {skipped_count:,}"))
    return EncodedPairs(
        *(Ragged.from_lengths(*Batch.from_rows(side, valid_indices)) for side in encoded)
    )


def split_long_texts(
    tokenizer: Tokenizer, rows: Ragged[np.uint32], max_length: int
) -> tuple[Ragged[np.uint32], list[int]]:
    """Returns segments of at most `max_length` tokens, and the number of segments in each row.

    A row that is too long is split after every sentence, and a long sentence between words.
    """
    offsets = [0]
    segment_counts = []
    for start, end in itertools.pairwise(rows.offsets.tolist()):
        previous_count = len(offsets)
        if end - start > max_length:
            while start < end:
                ids = rows.values[start : min(start + max_length + 1, end)].tolist()
                start += _choose_segment_length([tokenizer.decode([id]) for id in ids], max_length)
                offsets.append(start)
        elif start < end:
            offsets.append(end)
        segment_counts.append(len(offsets) - previous_count)
    if split_count := sum(count > 1 for count in segment_counts):
        emit_notice(
            f"texts of more than {max_length} tokens, which were translated in segments: "
            f"{split_count:,}"
        )
    return Ragged(rows.values, offsets), segment_counts


def _choose_segment_length(tokens: list[str], max_length: int) -> int:
    """Returns the length of the first segment, given up to `max_length + 1` remaining tokens."""
    word_starts = [index for index, token in enumerate(tokens) if index and token[:1].isspace()]
    for index in word_starts:
        if index > 3 and tokens[index - 1].endswith((".", "!", "?")):
            return index
    if len(tokens) <= max_length:
        return len(tokens)
    return word_starts[-1] if word_starts else max_length
