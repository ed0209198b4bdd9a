"""The outputs and gradients of every network, against float64 references."""

import numpy as np
import pytest

from fastnlp import Ragged
from fastnlp._internal.validation import get_choices
from fastnlp.neural.autograd import Batch, Tape, Tensor, get_sequence_indices, ops
from fastnlp.neural.layers import DecoderState, Layers
from fastnlp.neural.models.bert.network import BertNetwork
from fastnlp.neural.models.elmo.network import ElmoNetwork, make_elmo_inputs
from fastnlp.neural.models.encoder import EncoderInputs
from fastnlp.neural.models.lm.network import LMArchitecture, LMNetwork
from fastnlp.neural.models.seq2seq.network import EncoderDecoder
from tests.reference.encoders import run_bert, run_elmo, score_labels
from tests.reference.gradients import assert_matches_reference, make_random_weights
from tests.reference.neural import score_sequence, score_translation

VOCAB_SIZE = 19
LM_NETWORKS = [
    *(LMNetwork(name, 2, 18, 3, 3, 20, "learned", True) for name in get_choices(LMArchitecture)),
    LMNetwork("transformer", 1, 32, 1, 3, 20, "sinusoidal", False),
    LMNetwork("lstm", 1, 16, 1, 3, 20, "learned", False),
]
TRANSLATION_NETWORKS = [
    EncoderDecoder("transformer", "dot", 2, 18, 3, 20),
    EncoderDecoder("lstm", "dot", 2, 18, 1, 20),
    EncoderDecoder("gru", "additive", 1, 18, 1, 20),
    EncoderDecoder("rnn", "none", 1, 18, 1, 20),
]
for_each_lm_network = pytest.mark.parametrize("network", LM_NETWORKS, ids=str)


@pytest.fixture
def weights(network):
    return make_random_weights(network.get_shapes(VOCAB_SIZE))


@pytest.fixture
def sequences():
    rng = np.random.default_rng(1)
    return [rng.integers(VOCAB_SIZE, size=length, dtype=np.uint32) for length in (6, 19, 6, 2, 3)]


def make_batch(sequences, span=slice(None)):
    rows = [ids[span] for ids in sequences]
    return Batch(np.hstack(rows), np.array(list(map(len, rows))))


def score_batch(network, weights, sequences, tape):
    hidden = network.compute_hidden_states(tape, weights, make_batch(sequences, slice(-1)))
    assert hidden.data.dtype == np.float32
    targets = make_batch(sequences, slice(1, None)).ids
    return ops.score_targets(tape, hidden, *network.get_output_layer(weights), targets)


@for_each_lm_network
def test_quantized_products_approximate_outputs_and_gradients(network, weights, sequences):
    quantized = {name: Tensor(tensor.data, is_quantized=True) for name, tensor in weights.items()}
    log_probs = []
    for tensors in (weights, quantized):
        tape = Tape(loss_weight=1)
        log_probs.append(score_batch(network, tensors, sequences, tape))
        tape.backward()
    assert 0 < abs(log_probs[0] - log_probs[1]).max() < 3e-3
    for name, tensor in weights.items():
        error = np.linalg.norm(quantized[name].gradient - tensor.gradient)
        assert error <= 1e-3 * np.linalg.norm(tensor.gradient), name


@for_each_lm_network
def test_language_model_matches_the_reference(network, weights, sequences):
    assert_matches_reference(
        lambda arrays: np.hstack([score_sequence(network, arrays, ids) for ids in sequences]),
        lambda tape: score_batch(network, weights, sequences, tape),
        weights,
    )


@for_each_lm_network
def test_backward_pass_uses_the_dropout_mask_of_the_forward_pass(network, weights, sequences):
    def compute_loss(tape):
        return -score_batch(network, weights, sequences, tape).sum(dtype=float)

    tape = Tape(loss_weight=1, dropout=0.3, seed=[5])
    table = weights["embedding"]
    assert compute_loss(tape) != pytest.approx(compute_loss(Tape(dropout=0.3)), rel=1e-4)
    tape.backward()
    step = 2e-3 * table.gradient / np.linalg.norm(table.gradient)
    expected = (table.gradient * step).sum()
    losses = []
    for change in (step, -2 * step):
        table.data += change
        losses.append(compute_loss(Tape(loss_weight=1, dropout=0.3, seed=[5])))
    assert (losses[0] - losses[1]) / 2 == pytest.approx(expected, rel=0.02)


@for_each_lm_network
def test_incremental_decoding_equals_one_pass(network, weights, sequences):
    ids = sequences[1]
    expected = network.compute_hidden_states(Tape(), weights, make_batch([ids])).data
    state = DecoderState()
    actual = [
        network.compute_hidden_states(Tape(), weights, make_batch([chunk]), state).data
        for chunk in np.split(ids, [1, 2, 7, 8])
    ]
    assert np.concatenate(actual) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("network", TRANSLATION_NETWORKS, ids=str)
def test_encoder_decoder_matches_the_reference(network, weights, sequences):
    def run_on_tape(tape):
        layers = Layers(tape, weights, head_count=network.heads)
        inputs = make_batch(sequences, slice(-1))
        encoded = network.encode(layers, make_batch(sequences[::-1]))
        hidden = network.decode(layers, encoded, inputs, get_sequence_indices(inputs.lengths))
        targets = make_batch(sequences, slice(1, None)).ids
        return ops.score_targets(
            tape, hidden, weights["embedding"], weights["output.bias"], targets
        )

    pairs = list(zip(sequences[::-1], sequences, strict=True))
    assert_matches_reference(
        lambda arrays: np.hstack([score_translation(network, arrays, *pair) for pair in pairs]),
        run_on_tape,
        weights,
    )


@pytest.mark.parametrize(
    ("family", "head", "segments", "first_position"),
    [("bert", "texts", 2, 0), ("distilbert", "texts", 0, 0), ("roberta", "words", 1, 2)],
)
def test_bert_matches_the_reference(family, head, segments, first_position):
    network = BertNetwork(
        dim=18,
        layers=2,
        sequence_length=9,
        family=family,
        heads=3,
        inner=20,
        words=11,
        positions=12,
        segments=segments,
        first_position=first_position,
    ).with_head(head, "abc")
    ids = np.random.default_rng(0).integers(11, size=14, dtype=np.uint32)
    rows = Ragged.from_lengths(ids, [4, 8, 2])
    inputs = EncoderInputs(rows, np.arange(3), rows, np.array([2, 5, 2]))
    weights = make_random_weights(network.get_shapes())
    output_rows = np.array([1, 5, 13]) if head == "words" else None

    def run_on_tape(tape):
        x = network.compute_head_features(tape, weights, inputs, np.arange(3), output_rows)
        return Layers(tape, weights).score_targets(x, "labels", np.uint32([2, 0, 1]))

    def run_reference(arrays):
        windows = zip(rows, inputs.second_starts, strict=True)
        x = np.vstack([run_bert(network, arrays, *window) for window in windows])
        if head == "words":
            return score_labels(arrays, x[output_rows], [2, 0, 1])
        x = x[[0, 4, 12]] @ arrays["pooler.weight"] + arrays["pooler.bias"]
        return score_labels(arrays, np.tanh(x) if family == "bert" else x.clip(0), [2, 0, 1])

    assert_matches_reference(run_reference, run_on_tape, weights)


def test_elmo_matches_the_reference():
    sentences = [["aaaaaaaa", "é", "cat"], [], ["cat", "x" * 40 + "y" * 40]]
    network = ElmoNetwork(dim=6, layers=2, sequence_length=9, head="texts", labels="ab", words=0)
    inputs, _ = make_elmo_inputs(sentences, 9)
    weights = make_random_weights(network.get_shapes())
    weights["bytes"].data /= 20

    def run_on_tape(tape):
        x = network.compute_head_features(tape, weights, inputs, np.arange(3), None)
        return Layers(tape, weights).score_targets(x, "labels", np.uint32([1, 0, 1]))

    def run_reference(arrays):
        x = [run_elmo(network, arrays, words).mean(axis=0) for words in sentences]
        return score_labels(arrays, x, [1, 0, 1])

    assert_matches_reference(run_reference, run_on_tape, weights)
