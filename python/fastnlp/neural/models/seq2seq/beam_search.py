"""Beam search over many sentences at once.

Each finished hypothesis reduces its sentence's beam width by one, so the work shrinks as hypotheses
finish, and a width of 1 is greedy search.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._internal.arrays import FloatArray, Int64Array
from ...autograd import IdArray

#: Receives each hypothesis's sentence index, the index of its parent in the previous call, and its
#: last token. Returns the most probable next tokens of each, and their log probabilities.
type DecodeStep = Callable[[Int64Array, Int64Array, IdArray], tuple[IdArray, FloatArray]]


class Hypothesis(NamedTuple):
    """A translation. The fields are ordered so that a better hypothesis compares greater."""

    is_complete: bool
    score: float
    ids: list[int]


def beam_search(
    decode_step: DecodeStep,
    max_lengths: Int64Array,
    boundary_id: int,
    beam_width: int,
    length_penalty: float,
) -> list[Hypothesis]:
    """Returns the best hypothesis of up to `max_lengths` tokens for each sentence.

    The score is `log_prob / length ** length_penalty`. `boundary_id` starts and ends a text.
    """
    sentence_count = len(max_lengths)
    best = [Hypothesis(False, -np.inf, [])] * sentence_count
    widths = np.full(sentence_count, beam_width)
    # These arrays have one row for each active hypothesis.
    sentences = np.arange(sentence_count)
    parents = np.zeros(sentence_count, np.int64)
    scores = np.zeros(sentence_count)
    prefixes = np.full((sentence_count, 1), boundary_id, np.uint32)
    while len(sentences):
        candidate_ids, log_probs = decode_step(sentences, parents, prefixes[:, -1])
        candidate_scores = (scores[:, None] + log_probs).ravel()
        candidate_sentences = sentences.repeat(candidate_ids.shape[1])
        order = np.lexsort((-candidate_scores, candidate_sentences))
        ranks = np.arange(len(order)) - candidate_sentences.searchsorted(candidate_sentences)
        selected = order[ranks < widths[candidate_sentences]]

        length = prefixes.shape[1]
        parents = selected // candidate_ids.shape[1]
        scores = candidate_scores[selected]
        sentences = candidate_sentences[selected]
        next_ids = candidate_ids.ravel()[selected]
        prefixes = np.column_stack([prefixes[parents], next_ids])

        is_finished = (next_ids == boundary_id) | (length >= max_lengths[sentences])
        for index in np.flatnonzero(is_finished).tolist():
            sentence = sentences[index]
            is_complete = bool(next_ids[index] == boundary_id)
            ids = prefixes[index, 1 : length + 1 - is_complete].tolist()
            hypothesis = Hypothesis(is_complete, scores[index] / length**length_penalty, ids)
            best[sentence] = max(best[sentence], hypothesis)
            widths[sentence] -= 1
        is_active = ~is_finished
        scores, sentences = scores[is_active], sentences[is_active]
        parents, prefixes = parents[is_active], prefixes[is_active]
    return best
