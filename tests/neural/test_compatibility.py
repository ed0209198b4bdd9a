"""Training checkpoints and pickles that earlier versions wrote."""

import hashlib
import pickle
import shutil
from pathlib import Path

import pytest

from fastnlp import Seq2Seq, neural
from fastnlp.neural.models.bert.network import BertNetwork
from fastnlp.neural.models.elmo.network import ElmoNetwork
from fastnlp.neural.models.lm.network import LMNetwork
from fastnlp.neural.training import trainer
from fastnlp.neural.training.checkpoint import compute_fingerprint
from fastnlp.neural.training.options import Hyperparameters

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")
#: Version 0.1.0 wrote this file with `PAIRS` and `OPTIONS`, and was interrupted after 3 of 6 steps.
CHECKPOINT_PATH = Path(__file__).parent / "data" / "seq2seq-checkpoint.v1"
PAIRS = [("a b", "x y"), ("b a", "y x"), ("a a", "x x"), ("b b", "y y")]
OPTIONS = {
    "architecture": "rnn",
    "dim": 2,
    "vocab_size": 256,
    "validation": PAIRS,
    "epochs": 3,
    "batch_size": 2,
    "precision": "float32",
    "threads": 1,
}


def test_stored_checkpoint_resumes_at_its_step(tmp_path, monkeypatch):
    expected = Seq2Seq.train(PAIRS, **OPTIONS)
    get_factor = trainer.get_learning_rate_factor
    steps = []

    def record_step(step, step_count):
        steps.append(step)
        return get_factor(step, step_count)

    monkeypatch.setattr(trainer, "get_learning_rate_factor", record_step)
    actual = Seq2Seq.train(PAIRS, checkpoint=shutil.copy(CHECKPOINT_PATH, tmp_path), **OPTIONS)
    assert steps == [3, 4, 5]
    # The file may come from another SIMD level, so the results are not bit-identical.
    for name, array in expected.weights.items():
        assert actual.weights[name] == pytest.approx(array, abs=1e-4), name


def test_stored_checkpoint_is_refused_for_other_options(tmp_path):
    with pytest.raises(ValueError, match="not a checkpoint of this text and these options"):
        Seq2Seq.train(PAIRS, checkpoint=shutil.copy(CHECKPOINT_PATH, tmp_path), seed=1, **OPTIONS)


@pytest.mark.parametrize(
    ("options", "stored_repr"),
    [
        (
            Hyperparameters(),
            "Settings(epochs=1, batch_size=32, optimizer='adamw', learning_rate=0.002, "
            "weight_decay=0.05, clip=1, dropout=0.1, patience=2, precision='int16', seed=0)",
        ),
        (
            LMNetwork("gru", 1, 2, 1, 1, 8, "learned", True),
            "Network(architecture='gru', layers=1, dim=2, heads=1, window=1, sequence_length=8, "
            "positions='learned', tied=True)",
        ),
        (
            ElmoNetwork(dim=2, layers=1, sequence_length=8, words=5),
            "Network(dim=2, layers=1, sequence_length=8, head=None, labels=[], pairs=False, "
            "truncate=False, words=5)",
        ),
        (
            BertNetwork(
                dim=2,
                layers=1,
                sequence_length=8,
                family="bert",
                heads=1,
                inner=8,
                words=5,
                positions=8,
                segments=2,
            ),
            "Network(dim=2, layers=1, sequence_length=8, head=None, labels=[], pairs=False, "
            "truncate=False, family='bert', heads=1, inner=8, words=5, positions=8, segments=2, "
            "first_position=0, epsilon=1e-12, exact_gelu=True, extras=(), pooling='mean', "
            "normalize=False)",
        ),
    ],
)
def test_options_have_the_fingerprint_of_stored_checkpoints(options, stored_repr):
    assert compute_fingerprint([options]) == hashlib.sha256(stored_repr.encode()).hexdigest()


@pytest.mark.parametrize(
    ("module", "class_names"),
    [
        ("bert.model", ["Bert", "BertClassifier", "BertTagger"]),
        ("elmo", ["Elmo", "ElmoClassifier", "ElmoTagger"]),
        ("encoder", ["Encoder"]),
        ("lm", ["NeuralLM"]),
        ("seq2seq", ["Attention", "Seq2Seq"]),
        ("training", ["Epoch"]),
    ],
)
def test_pickles_resolve_former_module_names(module, class_names):
    for name in class_names:
        global_opcode = f"cfastnlp.neural.{module}\n{name}\n.".encode()
        assert pickle.loads(global_opcode) is getattr(neural, name)
