"""Encodes pairs of texts, such as a premise and a hypothesis, as windows with two segments."""

import itertools
from collections.abc import Sequence

import numpy as np

from ....messages import Message, Parameter
from ....ragged import Ragged
from ...autograd import get_sequence_indices
from ..encoder import EncoderInputs, Record
from .network import BertNetwork


def split_pair(record: Record) -> Sequence[str]:
    """Returns the two texts of a tuple, or of a string in which a tab separates them."""
    if isinstance(record, str):
        record = record.split("\t") if record else ["", ""]
    if len(record) != 2:
        raise ValueError(f"{record!r:.60} is not two texts, in a tuple or separated by a tab")
    return record


def make_pair_inputs(
    network: BertNetwork,
    first_rows: list[list[int]],
    second_rows: list[list[int]],
    boundary_ids: Sequence[int],
    truncate: bool,
) -> EncoderInputs:
    """Splits the longer text of each pair into parts, and pairs each part with the shorter text.

    Every row starts and ends with the two `boundary_ids`.
    """
    cls_id, sep_id = boundary_ids
    separator = [sep_id] * (2 if "roberta" in network.family else 1)
    capacity = network.sequence_length - 2 - len(separator)
    windows = []
    second_starts = []
    window_counts = []
    for first_row, second_row in zip(first_rows, second_rows, strict=True):
        first, second = first_row[1:-1], second_row[1:-1]
        is_first_longer = len(first) > len(second)
        shorter, longer = (second, first) if is_first_longer else (first, second)
        if truncate:
            shorter = shorter[: capacity // 2]
            longer = longer[: capacity - len(shorter)]
        elif len(shorter) > capacity * 3 // 4:
            raise ValueError(
                Message(
                    t"both texts of a pair have at least {len(shorter):,} tokens, and the network "
                    t"reads {capacity} in total; split them, or pass {Parameter('truncate', True)}"
                )
            )
        count = max(-(-len(longer) // (capacity - len(shorter))), 1)
        window_counts.append(count)
        for index in range(count):
            part = longer[len(longer) * index // count : len(longer) * (index + 1) // count]
            left, right = (part, shorter) if is_first_longer else (shorter, part)
            windows.append([cls_id, *left, *separator, *right, sep_id])
            second_starts.append(len(left) + 2)
    ids = np.fromiter(itertools.chain(*windows), np.uint32)
    return EncoderInputs(
        windows=Ragged.from_lengths(ids, list(map(len, windows))),
        record_indices=get_sequence_indices(np.array(window_counts)),
        token_offsets=Ragged.from_lengths(np.empty(0, np.int64), [0] * len(first_rows)),
        second_starts=np.array(second_starts),
    )
