"""Reference implementations: lattices by enumeration, templates as strings, spans by a scan."""

import itertools
import re
from typing import NamedTuple

import numpy as np


class Posterior(NamedTuple):
    log_partition: float
    marginals: np.ndarray
    expected_transitions: np.ndarray


def enumerate_paths(scores, transitions, start=None, end=None):
    """Returns every valid path with its score, best first."""
    paths = []
    for path in itertools.product(range(len(transitions)), repeat=len(scores)):
        score = sum(scores[step][label] for step, label in enumerate(path))
        score += sum(transitions[left][right] for left, right in itertools.pairwise(path))
        if path and start is not None:
            score += start[path[0]] + end[path[-1]]
        if score > -np.inf:
            paths.append((path, float(score)))
    return sorted(paths, key=lambda entry: -entry[1])


def compute_posterior(paths, step_count, label_count):
    """Normalizes `paths`, a list of pairs of a path and its score."""
    log_partition = np.logaddexp.reduce([score for _, score in paths], initial=-np.inf)
    marginals = np.zeros((step_count, label_count))
    transitions = np.zeros((label_count, label_count))
    for path, score in paths:
        probability = np.exp(score - log_partition)
        marginals[range(step_count), path] += probability
        for pair in itertools.pairwise(path):
            transitions[pair] += probability
    return Posterior(log_partition, marginals, transitions)


def run_forward(scores, transitions, combine):
    """Reduces all path scores with the ufunc `combine`, for lattices too large to enumerate."""
    row = scores[0]
    for step_scores in scores[1:]:
        row = combine.reduce(row[:, None] + transitions) + step_scores
    return combine.reduce(row)


def _get_attribute(name, rows, index):
    """Returns the value of the attribute `name` of the token at `index`, or None."""
    if not 0 <= index < len(rows):
        return None
    word = rows[index][0]
    lower = word.lower()
    if match := re.fullmatch(r"(\D+)(\d+)", name):
        stem, number = match[1], int(match[2])
        if stem == "column":
            return rows[index][number]
        if number > len(lower):
            return None
        return lower[:number] if stem == "prefix" else lower[-number:]
    symbols = (
        "x" if char.islower() else "X" if char.isupper() else "d" if char.isdigit() else char
        for char in word
    )
    return {
        "word": word,
        "lower": lower,
        "shape": "".join(symbol for symbol, _ in itertools.groupby(symbols)),
        "bias": "",
        "first": "" if index == 0 else None,
        "last": "" if index == len(rows) - 1 else None,
    }[name]


def extract_features(templates, rows, index):
    """Returns the names of the features of the token at `index`, as `top_features` formats them."""
    features = []
    for template in templates:
        terms = re.findall(r"(\w+)(?:\[(-?\d+)\])?", template)
        values = [_get_attribute(name, rows, index + int(offset or 0)) for name, offset in terms]
        if None not in values:
            features.append(template if values == [""] else f"{template}={'|'.join(values)}")
    return features


def extract_spans(tags):
    """Returns the set of (first index, last index, type) of the spans in IOBES `tags`."""
    spans = []
    is_open = False
    for index, tag in enumerate(tags):
        prefix, _, span_type = tag.partition("-")
        if prefix in "IE" and is_open and spans[-1][2] == span_type:
            spans[-1][1] = index
        elif prefix != "O":
            spans.append([index, index, span_type])
        is_open = prefix in "BI"
    return set(map(tuple, spans))
