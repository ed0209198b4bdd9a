"""Naive reference implementations of the subword algorithms."""

from collections import Counter
from itertools import pairwise


def apply_merge(symbols, pair):
    """Joins each occurrence of `pair` in `symbols`, from left to right."""
    merged = []
    for symbol in symbols:
        if merged and (merged[-1], symbol) == pair:
            merged[-1] += symbol
        else:
            merged.append(symbol)
    return merged


def learn_merges(word_counts, initial_tokens, vocab_size):
    """Trains BPE by recounting all pairs for each merge. Ties go to the lowest ids."""
    words = [(list(word), count) for word, count in word_counts.items()]
    tokens = list(initial_tokens)
    merges = []
    while len(tokens) < vocab_size:
        pair_counts = Counter()
        for symbols, count in words:
            for pair in pairwise(symbols):
                pair_counts[pair] += count
        if not pair_counts:
            break
        best_pair = min(
            pair_counts, key=lambda pair: (-pair_counts[pair], *map(tokens.index, pair))
        )
        merges.append(best_pair)
        tokens.append("".join(best_pair))
        words = [(apply_merge(symbols, best_pair), count) for symbols, count in words]
    return merges


def enumerate_segmentations(word, tokens):
    """Yields every list of `tokens` whose concatenation is `word`."""
    if not word:
        yield []
    for end in range(1, len(word) + 1):
        if word[:end] in tokens:
            for suffix_tokens in enumerate_segmentations(word[end:], tokens):
                yield [word[:end], *suffix_tokens]
