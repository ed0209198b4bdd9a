"""The training loop: early stopping, checkpoints, threads and errors."""

import math

import numpy as np
import pytest
import threadpoolctl

from fastnlp import NeuralLM
from fastnlp.neural.autograd import workers
from fastnlp.neural.training import trainer

from .datasets import SMALL_LM_OPTIONS, make_copy_texts

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


def test_the_best_epoch_is_kept():
    options = {
        "epochs": 50,
        "dropout": 0,
        "batch_size": 1,
        "learning_rate": 0.03,
        **SMALL_LM_OPTIONS,
    }
    trained = NeuralLM.train(make_copy_texts(8, 0), validation=make_copy_texts(50, 1), **options)
    losses = [epoch.validation_loss for epoch in trained.history]
    assert len(losses) < 50 and min(losses) == losses[-3]
    assert trained.perplexity(make_copy_texts(50, 1)) == pytest.approx(
        math.exp(min(losses)), rel=1e-4
    )


@pytest.mark.parametrize("interrupted_step", [3, 10, 17])
def test_interrupted_run_resumes_to_the_same_model(
    tmp_path, monkeypatch, serialize_model, interrupted_step
):
    monkeypatch.setattr(workers, "_MIN_TOKENS_PER_WORKER", 1)
    options = {
        "epochs": 3,
        "validation": make_copy_texts(9, 1),
        "batch_size": 10,
        **SMALL_LM_OPTIONS,
    }
    expected = NeuralLM.train(make_copy_texts(100, 0), **options)
    get_factor = trainer.get_learning_rate_factor
    steps = []

    def interrupt_at_step(step, step_count):
        steps.append(step)
        if len(steps) == interrupted_step + 1:
            raise KeyboardInterrupt
        return get_factor(step, step_count)

    monkeypatch.setattr(trainer, "get_learning_rate_factor", interrupt_at_step)
    monkeypatch.setattr(trainer, "_CHECKPOINT_INTERVAL_SECONDS", -1)
    options["checkpoint"] = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        NeuralLM.train(make_copy_texts(100, 0), **options)
    resumed = NeuralLM.train(make_copy_texts(100, 0), **options)
    assert serialize_model(resumed) == serialize_model(expected)
    assert len(steps) == 31
    with pytest.raises(ValueError, match="not a checkpoint of this text"):
        NeuralLM.train(make_copy_texts(100, 2), **options)


def test_thread_count_does_not_change_the_gradient(train_sentences, serialize_model):
    def train_model(threads):
        options = {
            "optimizer": "sgd",
            "learning_rate": 0.1,
            "dropout": 0,
            "epochs": 1,
            **SMALL_LM_OPTIONS,
        }
        return NeuralLM.train(
            train_sentences[:200], threads=threads, precision="float32", **options
        )

    blas_limits = threadpoolctl.threadpool_info()
    serial, parallel = train_model(1), train_model(3)
    for name, array in serial.weights.items():
        np.testing.assert_allclose(parallel.weights[name], array, atol=1e-5)
    assert serialize_model(train_model(3)) == serialize_model(parallel)
    assert threadpoolctl.threadpool_info() == blas_limits


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    (tmp_path / "notes").write_text("user data")
    with pytest.raises(ValueError, match="not a checkpoint"):
        NeuralLM.train(["a"], checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "user data"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 1e30, "architecture": "log-bilinear"}, "lower `learning_rate`"),
        ({"architecture": "transformer", "dim": 10}, "multiple of heads"),
        ({"architecture": "cnn"}, "must be one of"),
        ({"dim": 4096, "memory": "100MB"}, "raise `memory`"),
        ({"validation": []}, "empty"),
    ],
)
def test_invalid_training_raises_a_specific_error(options, message):
    with pytest.raises(ValueError, match=message):
        NeuralLM.train(make_copy_texts(100, 0), **options)


def test_numpy_integer_options_give_the_same_model_file(serialize_model):
    options = {"dim": 8, "layers": 1, "sequence_length": 9, "epochs": 2}
    expected = NeuralLM.train(["a b"], **options)
    actual = NeuralLM.train(["a b"], **{name: np.int64(value) for name, value in options.items()})
    assert serialize_model(actual) == serialize_model(expected)
