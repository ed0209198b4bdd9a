"""Minimum error rate training (Och 2003).

Each round decodes the tuning set, adds the n-best lists to a pool of candidates per sentence, and
runs coordinate ascent on the BLEU of the pools' highest-scoring candidates.
"""

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MAX_ORDER = 4
_ASCENT_PASSES = 4
#: The changes that are tried for a weight. They are small, because a pool predicts the decoder's
#: output only near the weights that it was decoded with.
_STEP_SIZES = np.ravel([0.005 * 1.6 ** np.arange(9) * sign for sign in (1, -1)], "F")


class Candidate(NamedTuple):
    """A translation in an n-best list."""

    tokens: tuple[str, ...]
    features: tuple[float, ...]


type _Vector = NDArray[np.float64]
#: By order: the count of each n-gram.
type _NgramCounts = list[collections.Counter[tuple[str, ...]]]
#: Maps one sentence's candidates to their BLEU statistics.
type _CandidatePool = dict[Candidate, list[int]]


def _count_ngrams(tokens: Sequence[str]) -> _NgramCounts:
    return [
        collections.Counter(zip(*(tokens[start:] for start in range(order)), strict=False))
        for order in range(1, _MAX_ORDER + 1)
    ]


def _compute_bleu_statistics(tokens: Sequence[str], reference: _NgramCounts) -> list[int]:
    """Returns the clipped matches of each order, followed by the n-gram totals of each order."""
    matches = [
        sum(min(actual[ngram], expected[ngram]) for ngram in actual.keys() & expected.keys())
        for actual, expected in zip(_count_ngrams(tokens), reference, strict=True)
    ]
    return [*matches, *(max(len(tokens) - index, 0) for index in range(_MAX_ORDER))]


def _compute_log_bleu(statistics: NDArray[Any], reference_length: int) -> float:
    matches = statistics[:_MAX_ORDER]
    totals = statistics[_MAX_ORDER:]
    log_brevity_penalty = min(1 - reference_length / max(totals[0], 1), 0)
    return float(np.log((matches + 0.1) / (totals + 0.1)).mean() + log_brevity_penalty)


def _optimize_weights(
    weights: _Vector, pools: list[_CandidatePool], reference_length: int
) -> _Vector:
    # `np.resize` pads a small pool by repeating its candidates.
    pool_size = max(map(len, pools))
    feature_shape = (pool_size, len(weights))
    # The shape is (features, candidates, sentences).
    features = np.stack(
        [np.resize([candidate.features for candidate in pool], feature_shape) for pool in pools]
    ).T
    statistics = np.stack(
        [np.resize([*pool.values()], (pool_size, 2 * _MAX_ORDER)) for pool in pools]
    )

    def evaluate_scores(scores: _Vector) -> float:
        best_statistics = statistics[np.arange(len(pools)), scores.argmax(axis=0)]
        return _compute_log_bleu(best_statistics.sum(axis=0), reference_length)

    weights = weights.copy()
    scores = np.tensordot(weights, features, 1)
    for _ in range(_ASCENT_PASSES):
        # The first weight fixes the scale, and the last is the penalty for unknown words.
        for index in range(1, len(weights) - 1):
            step = max(
                [0, *_STEP_SIZES], key=lambda step: evaluate_scores(scores + step * features[index])
            )
            weights[index] += step
            scores = scores + step * features[index]
    return weights


def tune_weights(
    decode: Callable[[list[float]], list[list[Candidate]]],
    references: list[list[str]],
    initial_weights: list[float],
    round_count: int,
) -> list[float]:
    """Optimizes feature weights for BLEU.

    Args:
        decode: Maps weights to each sentence's n-best list, best first.
        references: The tokens of each sentence's reference translation.
        initial_weights: The weights of the first round.
        round_count: The number of optimizations. `decode` is called once more than that.

    Returns:
        The weights, among those passed to `decode`, whose best translations had the highest BLEU.
    """
    reference_ngrams = list(map(_count_ngrams, references))
    reference_length = sum(map(len, references))
    pools: list[_CandidatePool] = [{} for _ in references]
    weights = np.array(initial_weights)
    best_weights = initial_weights
    best_log_bleu = -np.inf
    for round_index in range(round_count + 1):
        is_last = round_index == round_count
        totals = np.zeros(2 * _MAX_ORDER)
        n_best_lists = decode(weights.tolist())
        for pool, reference, n_best in zip(pools, reference_ngrams, n_best_lists, strict=True):
            for candidate in n_best[:1] if is_last else n_best:
                if candidate not in pool:
                    pool[candidate] = _compute_bleu_statistics(candidate.tokens, reference)
            totals += pool[n_best[0]]
        if (log_bleu := _compute_log_bleu(totals, reference_length)) > best_log_bleu:
            best_log_bleu = log_bleu
            best_weights = weights.tolist()
        if not is_last:
            weights = _optimize_weights(weights, pools, reference_length)
    return best_weights
