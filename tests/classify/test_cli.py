"""`fastnlp classify`."""

import json

import pytest

import fastnlp
from tests.classify.samples import CSV, LABELS, TEXTS, TSV


@pytest.fixture(autouse=True)
def labeled_file(write_file):
    write_file(CSV, "data.csv")


@pytest.fixture
def model(tmp_path):
    model = fastnlp.LogisticRegression.train(TEXTS, LABELS)
    model.save(tmp_path / "model")
    return model


def test_train_saves_the_same_model_as_the_api(run_cli, model, tmp_path, serialize_model):
    run_cli("classify train data.csv -o trained")
    assert (tmp_path / "trained").read_bytes() == serialize_model(model)


def test_predict_prints_the_top_labels_above_the_threshold(run_cli, model):
    lines = run_cli("classify predict model - -k 2", b"bad\n\n").splitlines()
    assert [line.split("\t")[::2] for line in lines] == [["neg", "pos"], ["pos", "neg"]]
    output = run_cli("classify predict model - --threshold 1 --json", b"bad\n")
    assert json.loads(output)["labels"] == []


def test_evaluate_explain_and_report_describe_the_model(run_cli, model, tmp_path):
    assert json.loads(run_cli("classify evaluate model data.csv --json"))["accuracy"] == 1
    lines = run_cli("classify evaluate model data.csv --by-label").splitlines()
    assert lines[1] == "neg\t1\t1\t1\t1\t1"
    assert run_cli("classify explain model 'a bad one'").startswith("neg\tbad\t")
    run_cli("report model data.csv -o page.html")
    assert "accuracy 100.0%" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_naive_bayes_trains_from_standard_input(run_cli, tmp_path):
    options = "--model bayes --event-model complement --char-ngrams 2-3"
    run_cli(f"classify train - {options} -o bayes", TSV.encode())
    assert fastnlp.load(tmp_path / "bayes").options["model"] == "complement"


def test_a_fasttext_model_exports_only_with_fasttexts_preprocessing(run_cli):
    options = "--model fasttext --buckets 99"
    run_cli(f"classify train data.csv {options} --tokenizer whitespace --no-lowercase -o plain")
    run_cli("export plain -o plain.bin")
    assert run_cli("classify predict plain.bin -", b"bad\n").startswith("neg\t")
    run_cli(f"classify train data.csv {options} -o lowercased")
    assert 'tokenizer="whitespace"' in run_cli("export lowercased -o other.bin", status=1)


def test_rules_are_read_from_standard_input(run_cli):
    run_cli("classify rules - -o rules", b"neg\tbad\npos\t*\n")
    assert json.loads(run_cli("classify evaluate rules data.csv --json"))["accuracy"] == 1


def test_errors_name_the_command_line_options(run_cli):
    assert "--dim does not apply" in run_cli("classify train data.csv --dim 3 -o x", status=2)
    assert "lower --min-count" in run_cli("classify train data.csv --min-count 9 -o x", status=1)
