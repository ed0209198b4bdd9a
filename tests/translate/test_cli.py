"""`fastnlp translate` with a noisy-channel model."""

import json

import pytest

import fastnlp
from tests.translate.support import PAIRS

TRAIN_COMMAND = "translate train pairs.tsv --architecture noisy-channel -o channel"


@pytest.fixture
def trained_model(run_cli, write_file, tmp_path):
    write_file("".join(f"{source}\t{target}\n" for source, target in PAIRS), "pairs.tsv")
    run_cli("align train pairs.tsv --model ibm4 -o aligner")
    run_cli(f"{TRAIN_COMMAND} --aligner aligner --validation pairs.tsv")
    return fastnlp.load(tmp_path / "channel")


def test_apply_prints_one_translation_per_line(trained_model, run_cli):
    assert isinstance(trained_model, fastnlp.NoisyChannel)
    assert run_cli("translate apply channel -", b"a d\r\n\nnew\n") == "z u\n\nnew\n"


def test_train_rejects_neural_options(run_cli, write_file):
    write_file("a\tu\n", "pairs.tsv")
    assert "--dim does not apply" in run_cli(f"{TRAIN_COMMAND} --dim 4", status=2)


def test_evaluate_prints_bleu(trained_model, run_cli):
    pytest.importorskip("sacrebleu")
    assert json.loads(run_cli("translate evaluate channel pairs.tsv --json"))["bleu"] > 30
