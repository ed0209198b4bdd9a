"""The `fastnlp tag` commands."""

import json

import pytest

from fastnlp import CRF, load


@pytest.fixture(autouse=True)
def data_file(write_file, tagged_sentences):
    sentences = ("".join(" ".join(row) + "\n" for row in rows) for rows in tagged_sentences)
    return write_file("".join(sentence + "\n" for sentence in sentences), "data")


def test_crf_is_trained_evaluated_applied_and_shown(
    run_cli, tagged_sentences, tmp_path, serialize_model
):
    run_cli("tag train data --columns 0,1 -o crf")
    assert (tmp_path / "crf").read_bytes() == serialize_model(
        CRF.train(tagged_sentences, columns=[0, 1])
    )
    assert json.loads(run_cli("tag evaluate crf data --json"))["f1"] > 0.99
    assert run_cli("tag evaluate crf data --by-type").splitlines()[1].startswith("NP\t")
    assert run_cli("tag apply crf -", b"The DET\ndog NOUN\n\n") == "The DET B-NP\ndog NOUN I-NP\n\n"
    assert len(run_cli("tag show crf -k 3 --transitions").splitlines()) == 3
    assert "also an input" in run_cli("tag apply crf data -o data", status=1)
    assert "--input-format conll" in run_cli("tag apply crf test.txt", status=1)


def test_hmm_is_trained_applied_and_adapted(run_cli, tmp_path):
    run_cli("tag train data --model hmm --target 1 -o hmm")
    assert run_cli("tag apply hmm -", b"The name\n") == "The/DET name/NOUN\n"
    run_cli("tag train test.txt --unsupervised --base hmm --iterations 2 -o adapted")
    assert len(load(tmp_path / "adapted").history) == 2


def test_template_file_may_have_comments_and_blank_lines(run_cli, write_file, tmp_path):
    write_file("word[0]  # the word\n\nsuffix2\n", "templates")
    run_cli("tag train data --templates templates --algorithm perceptron -o crf")
    assert load(tmp_path / "crf").templates == ["word[0]", "suffix2"]


def test_option_of_another_model_is_rejected(run_cli):
    assert "--l1 does not apply" in run_cli("tag train data --model hmm --l1 1 -o hmm", status=2)
