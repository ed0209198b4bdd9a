"""Reference implementations of BERT and ELMo, in float64 and for one sequence at a time."""

import math

import numpy as np

from .neural import ReferenceLayers, softmax


def gelu(x):
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


def score_labels(weights, rows, targets):
    distributions = [softmax(weights["labels"] @ row + weights["labels.bias"]) for row in rows]
    return np.log(
        [distribution[target] for distribution, target in zip(distributions, targets, strict=True)]
    )


def run_bert(network, weights, ids, second_start):
    layers = ReferenceLayers(weights, network.heads, network.epsilon)
    x = weights["embedding"][ids] + weights["positions"][network.first_position :][: len(ids)]
    if network.segments:
        x += [
            weights["segments"][-1 if position >= second_start else 0]
            for position in range(len(ids))
        ]
    x = layers.norm(x, "first")
    for layer in range(network.layers):
        x = layers.norm(x + layers.attention(x, layer, False), f"{layer}.norm1")
        x = layers.norm(
            x + layers.linear(gelu(layers.linear(x, f"{layer}.up")), f"{layer}.down"),
            f"{layer}.norm2",
        )
    return x


def run_elmo(network, weights, words):
    """Returns the features from which the head scores its labels."""
    layers = ReferenceLayers(weights)

    def embed_word(symbols):
        symbols = [*symbols] if len(symbols) <= 64 else [*symbols[:32], *symbols[-32:]]
        rows = 20 * weights["bytes"][[256, 256, *symbols, 256, 256]]
        windows = np.array([rows[start : start + 5].ravel() for start in range(len(symbols))])
        return layers.linear(layers.linear(windows, "bytes.filters").max(0).clip(0), "bytes.word")

    def run_bidirectional(x, name):
        backward = layers.recurrent(x[1][::-1], f"{name}.backward", "lstm")[::-1]
        return layers.recurrent(x[0], f"{name}.forward", "lstm"), backward

    x = layers.norm(
        np.array([embed_word(word) for word in ([257], *map(str.encode, words), [258])]),
        "bytes.norm",
    )
    states = [(x, x)]
    for layer in range(network.layers):
        parts = zip(
            states[-1], run_bidirectional(states[-1], layer), ("forward", "backward"), strict=True
        )
        states.append(
            [layers.norm(x + 4 * y, f"{layer}.{direction}.norm") for x, y, direction in parts]
        )
    layer_weights = softmax(weights["head.scores"]) * weights["head.gain"]
    x = sum(weight * np.hstack(state) for weight, state in zip(layer_weights, states, strict=True))
    return np.hstack(run_bidirectional((x, x), "head"))
