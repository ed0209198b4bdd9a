"""The recurrence of RNN, GRU and LSTM layers, with backpropagation through time.

Rows are time-major: ordered by time step, and then by sequence from the longest. The sequences that
are still active at a step are the first `step_sizes[step]`, so nothing is padded.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ..._core import NeuralKernels
from ..._internal.arrays import FloatArray
from .tape import Tape
from .tensor import Tensor

GATE_COUNTS = {"rnn": 1, "gru": 3, "lstm": 4}


def run_recurrence(
    tape: Tape,
    cell: str,
    inputs: Tensor,
    weight: Tensor,
    step_sizes: Sequence[int],
    state: FloatArray,
) -> Tensor:
    """Returns the hidden state after each token.

    `cell` is a key of `GATE_COUNTS`. `inputs` holds the input's contribution to each gate, and is
    overwritten. `state` holds the initial hidden states and LSTM cells, and gets the final ones.
    """
    gates = inputs.data
    dim = len(weight.data)
    batch_size = step_sizes[0]
    # The initial states come first, so that every step's previous state is in the same array.
    hidden, cells = tape.allocate_array((2, batch_size + len(gates), dim))
    hidden[:batch_size], cells[:batch_size] = state
    # The GRU's backward pass needs the recurrent term of every step.
    recurrent = tape.allocate_array(gates.shape if cell == "gru" else (batch_size, gates.shape[1]))
    offsets = [0, *itertools.accumulate([batch_size, *step_sizes])]
    # Each step has its rows in `gates`, and the previous and current rows in `hidden`.
    steps = [
        (
            slice(start - batch_size, start - batch_size + size),
            slice(previous_start, previous_start + size),
            slice(start, start + size),
        )
        for size, previous_start, start in zip(step_sizes, offsets, offsets[1:], strict=False)
    ]
    packed_weight = weight.pack_matrix()
    multiply = tape.worker.matmul_pool.multiply
    for rows, previous, current in steps:
        term = recurrent[rows] if cell == "gru" else recurrent[: rows.stop - rows.start]
        multiply(hidden[previous], packed_weight, None, term)
        if cell == "lstm":
            NeuralKernels.lstm(
                dim, gates[rows], term, cells[previous], cells[current], hidden[current]
            )
        elif cell == "gru":
            NeuralKernels.gru(dim, gates[rows], term, hidden[previous], hidden[current])
        else:
            np.tanh(gates[rows] + term, out=hidden[current])
    state[:, : step_sizes[-1]] = hidden[current], (cells if cell == "lstm" else hidden)[current]

    def backward(gradient: FloatArray) -> None:
        cell_gradient = np.zeros((batch_size, dim), np.float32)
        # The kernels replace these values by their gradients.
        recurrent_gradient = recurrent if cell == "gru" else gates
        packed_transpose = weight.pack_matrix(transpose=True)
        for rows, previous, current in reversed(steps):
            hidden_gradient = gradient[rows]
            if cell == "lstm":
                NeuralKernels.lstm_backward(
                    dim,
                    gates[rows],
                    cells[previous],
                    cells[current],
                    hidden_gradient,
                    cell_gradient[: len(hidden_gradient)],
                )
            elif cell == "gru":
                NeuralKernels.gru_backward(
                    dim, gates[rows], recurrent[rows], hidden[previous], hidden_gradient
                )
            else:
                gates[rows] = hidden_gradient * (1 - hidden[current] ** 2)
            if rows.start:
                previous_gradient = gradient[
                    previous.start - batch_size : previous.stop - batch_size
                ]
                propagated = np.empty_like(previous_gradient)
                multiply(recurrent_gradient[rows], packed_transpose, None, propagated)
                previous_gradient += propagated
                if cell == "gru":
                    previous_gradient += hidden_gradient
        previous_hidden = np.concatenate([hidden[previous] for _, previous, _ in steps])
        weight.add_product_gradient(tape.worker, previous_hidden, recurrent_gradient)
        inputs.add_gradient(gates)

    return tape.record(hidden[batch_size:], backward)
