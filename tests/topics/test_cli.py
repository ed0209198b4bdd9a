"""`fastnlp topics`."""

import json

import numpy as np
import pytest

import fastnlp
from fastnlp import LDA
from fastnlp.cli.topics import _print_all_topics

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


@pytest.fixture
def model(train_sentences, tmp_path):
    """A model that is saved as `topics` in the directory of `run_cli`."""
    model = LDA.train(train_sentences, topics=3, iterations=20)
    model.save(tmp_path / "topics")
    return model


def test_train_matches_the_python_api(run_cli, model, tmp_path):
    run_cli("topics train train.txt.gz --topics 3 --iterations 20 -o trained")
    assert fastnlp.load(tmp_path / "trained").top_words() == model.top_words()


def test_show_prints_top_words_documents_and_removed_words(run_cli, model):
    rows = list(map(json.loads, run_cli("topics show topics --documents --json").splitlines()))
    assert [row["words"] for row in rows] == model.top_words()
    assert [row["documents"] for row in rows] == model.top_documents()
    assert "the\tstop\n" in run_cli("topics show topics --removed")


def test_infer_prints_all_topics_or_the_top_k(run_cli, model, held_out_sentences):
    expected = model.transform(held_out_sentences)
    actual = np.loadtxt(run_cli("topics infer topics test.txt").splitlines())
    assert actual == pytest.approx(expected, 1e-3)
    top_topics = np.loadtxt(run_cli("topics infer topics test.txt -k 1").splitlines())
    assert (top_topics[:, 0] == expected.argmax(axis=1)).all()
    text = held_out_sentences[0].encode()
    row = json.loads(run_cli("topics infer topics - -k 2 --json", text))
    assert row["shares"] == pytest.approx(expected[0, row["topics"]], 1e-3)
    row = json.loads(run_cli("topics infer topics - --json", text))
    assert row["shares"] == pytest.approx(expected[0], 1e-3)


def test_values_have_four_significant_digits_and_infinity_is_not_nan(capsys):
    _print_all_topics(np.float32([[0.123456, 0, 1e-30], [np.inf, -np.inf, np.nan]]), as_json=False)
    assert capsys.readouterr().out == "0.1235\t0\t1e-30\ninf\t-inf\tnan\n"


def test_evaluate_prints_overall_or_per_topic_scores(run_cli, model, held_out_sentences):
    scores = json.loads(run_cli("topics evaluate topics test.txt --json"))
    assert scores["perplexity"] == pytest.approx(model.perplexity(held_out_sentences))
    assert run_cli("topics evaluate topics test.txt --by-topic").count("\n") == 4


def test_sweep_prints_a_row_for_each_topic_count(run_cli):
    output = run_cli("topics sweep train.txt.gz --topics 2,3 --model plsa --iterations 5")
    assert [line.split("\t")[0] for line in output.splitlines()] == ["topics", "2", "3"]


def test_errors_name_command_line_options(run_cli):
    command = "topics train test.txt -o model"
    assert "--alpha does not apply to LSA" in run_cli(f"{command} --model lsa --alpha 1", status=2)
    assert "lower --min-count, raise --max-share" in run_cli(
        f"{command} --min-count 9999", status=1
    )


@pytest.mark.usefixtures("model")
def test_report_accepts_a_topic_model(run_cli, tmp_path):
    run_cli("report topics test.txt -o page.html")
    assert "LDA" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_authors_are_read_from_a_file(run_cli, write_file, tmp_path):
    write_file(b"\xef\xbb\xbfx, y; z\r\nz\r\n", "authors")
    run_cli("topics train - --authors authors --topics 2 --stop-words none -o topics", b"a b\nc\n")
    assert fastnlp.load(tmp_path / "topics").authors == ("x, y", "z")
    assert "also an input" in run_cli(
        "topics train test.txt --authors authors -o authors", status=1
    )
