"""Straightforward implementations of word2vec's losses, co-occurrence counts and PPMI."""

from collections import Counter
from typing import NamedTuple

import numpy as np


def iter_windows(records, window):
    """Yields each word with a list of its neighbors and their distances."""
    for record in records:
        for center, word in enumerate(record):
            neighbors = [
                (neighbor, distance)
                for position, neighbor in enumerate(record)
                if (distance := abs(position - center)) and (window is None or distance <= window)
            ]
            yield word, neighbors


class _Subtree(NamedTuple):
    count: int
    #: Of subtrees with equal counts, the one with the higher node index is merged first.
    negated_node: int
    words: list[int]


def build_huffman_paths(counts):
    """Returns, for each word, its inner nodes with the sign of the branch that leads to it."""
    subtrees = [_Subtree(count, -word, [word]) for word, count in enumerate(counts)]
    paths = [[] for _ in counts]
    for node in range(len(counts) - 1):
        left, right, *subtrees = sorted(subtrees)
        for sign, subtree in ((1, left), (-1, right)):
            for word in subtree.words:
                paths[word].append((node, sign))
        subtrees.append(
            _Subtree(left.count + right.count, -len(counts) - node, left.words + right.words)
        )
    return paths


def compute_losses(vectors, context_vectors, records, window, model, compute_loss):
    """Returns the loss of each prediction. `compute_loss` takes all scores and the target word."""
    losses = []
    for word, neighbors in iter_windows(records, window):
        inputs = [vectors[neighbor] for neighbor, _ in neighbors]
        if model == "cbow":
            inputs = [np.mean(inputs, axis=0)]
        losses += [compute_loss(context_vectors @ vector, word) for vector in inputs]
    return np.array(losses)


def estimate_gradient(function, values):
    """Differentiates `function` at `values` by central differences."""
    gradient = np.zeros_like(values)
    for index in np.ndindex(values.shape):
        step = np.zeros_like(values)
        step[index] = 1e-5
        gradient[index] = (function(values + step) - function(values - step)) / 2e-5
    return gradient


def count_cooccurrences(records, window, is_dynamic):
    counts = Counter()
    for word, neighbors in iter_windows(records, window):
        for neighbor, distance in neighbors:
            counts[word, neighbor] += (
                (window - distance + 1) / window if is_dynamic and window else 1
            )
    return counts


def compute_ppmi(counts, shift, exponent):
    context_weights = counts.sum(axis=0) ** exponent
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (
            counts / counts.sum(axis=1, keepdims=True) / (context_weights / context_weights.sum())
        )
        return np.nan_to_num(np.maximum(np.log(ratios / shift), 0))
