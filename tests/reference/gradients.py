"""Checks gradients against finite differences."""

import numpy as np
import pytest

from fastnlp.neural.autograd import Tape, Tensor


def make_random_weights(shapes):
    rng = np.random.default_rng(0)
    return {
        name: Tensor(rng.normal(0, 0.3, shape).astype(np.float32)) for name, shape in shapes.items()
    }


def assert_matches_reference(run_reference, run_on_tape, weights):
    """Compares the log probabilities of both functions, and the tape's gradients of their sum.

    `run_reference` receives float64 weights, and `run_on_tape` receives a tape.
    """
    arrays = {name: tensor.data.astype(float) for name, tensor in weights.items()}
    tape = Tape(loss_weight=1)
    rng = np.random.default_rng(2)
    np.testing.assert_allclose(run_on_tape(tape), run_reference(arrays), atol=2e-4)
    tape.backward()
    for name, tensor in weights.items():
        step = 1e-6 * rng.normal(size=tensor.data.shape)
        before, after = (
            run_reference(arrays | {name: arrays[name] + sign * step}) for sign in (-1, 1)
        )
        assert tensor.gradient.dtype == np.float32
        expected = (before - after).sum() / 2
        assert (tensor.gradient * step).sum() == pytest.approx(expected, rel=2e-3, abs=2e-9), name
