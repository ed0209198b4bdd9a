"""`fastnlp vectors`."""

import json

import pytest

import fastnlp

pytestmark = pytest.mark.filterwarnings("ignore::fastnlp.Notice")


def test_queries_match_the_python_api(run_cli, train_sentences):
    run_cli("vectors train train.txt.gz --dim 8 --sample 0 -o model")
    expected = fastnlp.Word2Vec.train(train_sentences, dim=8, sample=0)
    neighbors = [
        line.split("\t")[1] for line in run_cli("vectors similar model water -k 3").splitlines()
    ]
    assert neighbors == [word for word, _ in expected.most_similar("water", 3)]
    [(word, score)] = expected.analogy("is", "are", "has", 1, method="multiply")
    lines = run_cli("vectors analogy model is are has --method multiply --json").splitlines()
    assert json.loads(lines[0]) == {"word": word, "score": score}
    assert "no vector for 'zebra'" in run_cli("vectors similar model zebra", status=1)


def test_training_continues_from_a_base_and_exports_by_extension(
    run_cli, train_sentences, tmp_path
):
    fastnlp.Word2Vec.train(train_sentences, dim=8, epochs=1).save(tmp_path / "model")
    run_cli("vectors train train.txt.gz --base model --epochs 1 --window 0 -o continued.vec")
    assert fastnlp.info(tmp_path / "continued.vec")["format"] == "word2vec"
    assert fastnlp.load(tmp_path / "continued.vec").dim == 8


def test_evaluate_prints_a_row_for_each_file_and_section(run_cli, write_file, tmp_path):
    write_file("the a 3\nis are 5\nwater of 1\nwater zebra 1\n", "pairs")
    write_file(": verbs\nis are has have\n", "questions")
    run_cli("vectors train train.txt.gz --model pmi --dim 8 -o pmi")
    assert isinstance(fastnlp.load(tmp_path / "pmi"), fastnlp.PmiVectors)
    output = run_cli("vectors evaluate pmi --similarity pairs --analogies questions --json")
    rows = map(json.loads, output.splitlines())
    actual = [(row["section"], row["covered"], row["total"]) for row in rows]
    assert actual == [("all", 3, 4), ("verbs", 1, 1), ("all", 1, 1)]


def test_errors_name_command_line_options(run_cli):
    command = "vectors train train.txt.gz -o model"
    assert "--epochs does not apply to pmi" in run_cli(
        f"{command} --model pmi --epochs 2", status=2
    )
    assert "rarer than --min-count (99999)" in run_cli(f"{command} --min-count 99999", status=1)
