"""Single operations and kernels, against float64 references and finite differences."""

import numpy as np
import pytest

from fastnlp._core import NeuralKernels
from fastnlp.neural.autograd import Tape, Tensor, ops
from fastnlp.neural.autograd.attention import dot_product_attention, make_sequence_spans
from fastnlp.neural.training.optimizer import AdamStep
from tests.reference import neural as reference
from tests.reference.encoders import gelu
from tests.reference.gradients import assert_matches_reference, make_random_weights


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("head_size", [1, 16, 37])
def test_attention_matches_the_reference_over_several_query_blocks(head_size, is_causal):
    lengths = np.array([101, 1, 49])
    weights = make_random_weights(
        {"qkv": (lengths.sum(), 6 * head_size), "factor": (lengths.sum(), 2 * head_size)}
    )

    def run_on_tape(tape):
        qkv, factor = weights["qkv"], weights["factor"]
        spans = make_sequence_spans(lengths, lengths)
        output = dot_product_attention(tape, qkv, qkv, spans, 2, is_causal=is_causal)
        output.add_gradient(-factor.data)
        factor.add_gradient(-output.data)
        return output.data * factor.data

    def run_reference(arrays):
        sequences = np.split(arrays["qkv"], lengths.cumsum()[:-1])
        outputs = [reference.attend(*np.split(qkv, 3, axis=1), 2, is_causal) for qkv in sequences]
        return np.vstack(outputs) * arrays["factor"]

    assert_matches_reference(run_reference, run_on_tape, weights)


def test_label_smoothing_gives_the_gradient_of_the_smoothed_loss():
    weights = make_random_weights({"x": (3, 5), "table": (7, 5), "bias": (7,)})
    targets = np.uint32([6, 0, 2])
    ops.score_targets(Tape(loss_weight=0.5), *weights.values(), targets, 0.2)
    x, table, bias = (tensor.data for tensor in weights.values())
    smoothed_targets = 0.8 * np.eye(7)[targets] + 0.2 / 7
    probabilities = np.array([reference.softmax(table @ row + bias) for row in x])
    expected = 0.5 * (probabilities - smoothed_targets) @ table
    assert weights["x"].gradient == pytest.approx(expected, abs=1e-6)


def test_dropout_preserves_the_mean_and_draws_uncorrelated_masks():
    tape = Tape(loss_weight=1, dropout=0.25)
    first, second = (
        ops.dropout(tape, Tensor(np.ones((300, 256), np.float32))).data for _ in range(2)
    )
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert set(first.ravel()) == {0, np.float32(4 / 3)}
    for mask in (second, np.roll(first, 1), np.roll(first, 1, axis=0)):
        assert abs(np.corrcoef(first.ravel(), mask.ravel())[0, 1]) < 0.02


def test_exact_gelu_matches_the_error_function():
    x = np.linspace(-20, 20, 4001, dtype=np.float32)
    actual = np.empty_like(x)
    NeuralKernels.gelu(x, True, actual)
    assert actual == pytest.approx(gelu(x.astype(float)), abs=3e-6)


def test_adam_kernel_matches_the_adamw_update_rule():
    rng = np.random.default_rng(0)
    weights, gradient, *moments = np.zeros((4, 37), np.float32)
    expected = first_moment = second_moment = 0
    for step in range(1, 6):
        gradient[:] = values = rng.normal(size=37)
        NeuralKernels.adam(AdamStep(0.1, 0.2, 0.5, step), gradient, weights, *moments)
        first_moment = 0.9 * first_moment + 0.1 * values / 2
        second_moment = 0.99 * second_moment + 0.01 * (values / 2) ** 2
        update = first_moment / (1 - 0.9**step) / np.sqrt(second_moment / (1 - 0.99**step))
        expected = 0.98 * expected - 0.1 * update
        assert weights == pytest.approx(expected, abs=1e-5)
