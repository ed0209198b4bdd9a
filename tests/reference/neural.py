"""Reference implementations of the networks, in float64 and for one sequence at a time."""

import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def run_cell(architecture, inputs, recurrent, hidden, cell):
    if architecture == "rnn":
        return np.tanh(inputs + recurrent), cell
    if architecture == "gru":
        reset, update, _ = np.split(sigmoid(inputs + recurrent), 3)
        candidate = np.tanh(np.split(inputs, 3)[2] + reset * np.split(recurrent, 3)[2])
        return (1 - update) * candidate + update * hidden, cell
    input_gate, forget_gate, candidate, output_gate = np.split(inputs + recurrent, 4)
    cell = sigmoid(forget_gate) * cell + sigmoid(input_gate) * np.tanh(candidate)
    return sigmoid(output_gate) * np.tanh(cell), cell


def attend(queries, keys, values, heads, causal=False):
    head_inputs = zip(
        *(np.split(matrix, heads, axis=1) for matrix in (queries, keys, values)), strict=True
    )
    outputs = []
    for q, k, v in head_inputs:
        ends = range(1, len(q) + 1) if causal else [len(k)] * len(q)
        rows = zip(q / math.sqrt(q.shape[1]), ends, strict=True)
        outputs.append([softmax(k[:end] @ row) @ v[:end] for row, end in rows])
    return np.hstack(outputs)


def make_sinusoids(length, dim):
    def compute_value(position, column):
        return (math.cos if column % 2 else math.sin)(
            position / 10_000 ** ((column - column % 2) / dim)
        )

    return 0.05 * np.array(
        [[compute_value(position, column) for column in range(dim)] for position in range(length)]
    )


class ReferenceLayers:
    def __init__(self, weights, heads=1, epsilon=1e-5):
        self.weights, self.heads, self.epsilon = weights, heads, epsilon

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, x, name):
        standardized = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + self.epsilon)
        return standardized * self.weights[f"{name}.gain"] + self.weights[f"{name}.bias"]

    def recurrent(self, x, name, architecture):
        weight = self.weights[f"{name}.recurrent"]
        rows = []
        hidden = cell = np.zeros(len(weight))
        for inputs in self.linear(x, f"{name}.input"):
            hidden, cell = run_cell(architecture, inputs, hidden @ weight, hidden, cell)
            rows.append(hidden)
        return np.array(rows)

    def attention(self, x, name, causal):
        parts = np.split(self.linear(x, f"{name}.qkv"), 3, axis=1)
        return self.linear(attend(*parts, self.heads, causal), f"{name}.mix")

    def block(self, x, name, causal, cross_attention=lambda x: x):
        x = cross_attention(x + self.attention(self.norm(x, f"{name}.norm1"), name, causal))
        y = self.linear(self.norm(x, f"{name}.norm2"), f"{name}.up")
        y = y / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3)))
        return x + self.linear(y, f"{name}.down")

    def predict(self, x, targets, table_name="embedding"):
        distributions = (
            softmax(self.weights[table_name] @ row + self.weights["output.bias"]) for row in x
        )
        return np.log(
            [
                distribution[target]
                for distribution, target in zip(distributions, targets, strict=True)
            ]
        )


def score_sequence(network, weights, ids):
    """Returns the log probability of each of `ids` except the first."""
    layers = ReferenceLayers(weights, network.heads)
    table = weights["embedding"]
    architecture = network.architecture
    x = table[ids[:-1]]
    if architecture == "transformer":
        x = x + weights.get("positions", make_sinusoids(*x.shape))[: len(x)]
        for layer in range(network.layers):
            x = layers.block(x, layer, True)
        x = layers.norm(x, "last")
    elif architecture in ("feed-forward", "log-bilinear"):
        padded = [table[1]] * (network.window - 1) + list(x)
        x = np.array(
            [
                np.concatenate(padded[position : position + network.window][::-1])
                for position in range(len(x))
            ]
        )
        for layer in range(network.layers):
            x = layers.linear(x, f"{layer}.hidden")
            x = np.tanh(x) if architecture == "feed-forward" else x
    else:
        for layer in range(network.layers):
            x = layers.recurrent(x, layer, architecture)
    return layers.predict(x, ids[1:], "embedding" if network.tied else "output.weight")


def score_translation(network, weights, source, target):
    """Returns the log probability of each token of `target` except the first."""
    layers = ReferenceLayers(weights, network.heads)
    table = weights["embedding"]
    architecture = network.architecture
    x, y = table[source], table[target[:-1]]

    def attend_to_source(y, name):
        queries = layers.linear(layers.norm(y, f"{name}.norm"), f"{name}.query")
        keys, values = np.split(layers.linear(x, f"{name}.memory"), 2, axis=1)
        if network.attention == "additive":
            vector = weights[f"{name}.vector"].ravel()
            context_vectors = np.array(
                [softmax(np.tanh(query + keys) @ vector) @ values for query in queries]
            )
        else:
            context_vectors = attend(queries, keys, values, network.heads)
        return y + layers.linear(context_vectors, f"{name}.mix")

    if architecture == "transformer":
        x, y = (side + make_sinusoids(*side.shape) for side in (x, y))
        for layer in range(network.layers):
            x = layers.block(x, f"encoder.{layer}", False)
        x = layers.norm(x, "encoder.last")
        for name in (f"decoder.{layer}" for layer in range(network.layers)):
            y = layers.block(
                y, name, True, lambda y, name=name: attend_to_source(y, f"{name}.source")
            )
    else:
        x = 8 * x
        for layer in range(network.layers):
            backward = layers.recurrent(x[::-1], f"encoder.{layer}.backward", architecture)[::-1]
            x = np.hstack([layers.recurrent(x, f"encoder.{layer}.forward", architecture), backward])
        x = layers.norm(x, "encoder.last")
        summary = np.tanh(layers.linear(np.hstack([x[0], x[-1]]), "encoder.summary"))
        y = 8 * y + summary
        for layer in range(network.layers):
            y = layers.recurrent(y, f"decoder.{layer}", architecture)
        context = (
            [summary] * len(y)
            if network.attention == "none"
            else attend_to_source(y, "decoder.source")
        )
        y = np.tanh(layers.linear(np.hstack([y, context]), "decoder.hidden"))
    return layers.predict(layers.norm(y, "decoder.last"), target[1:])
