"""The `lm` commands, with `info` and `export` on their results, agree with the Python API."""

import json

import pytest

import fastnlp


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_train_score_evaluate_and_info(run_cli, tmp_path, lm, held_out_sentences):
    assert run_cli("lm train train.txt.gz --order 4 -o model") == ""
    assert (tmp_path / "model").read_bytes() == (tmp_path / "lm").read_bytes()
    scores = list(map(float, run_cli("lm score model test.txt").split()))
    assert scores == pytest.approx(lm.log_prob(held_out_sentences))
    (evaluation,) = parse_json_lines(run_cli("lm evaluate model test.txt --json"))
    assert evaluation["perplexity"] == lm.perplexity(held_out_sentences)
    info = json.loads(run_cli("info model --json"))
    assert info["kind"] == "ngram-lm"
    assert info["ngrams"] == lm.sizes
    assert info["options"]["smoothing"] == "kneser-ney"
    assert "order\t4\n" in run_cli("info model")
    assert "simd\t" in run_cli("info")


def test_a_dash_is_standard_input_or_output(run_cli, lm, export_arpa, tmp_path):
    compressed_corpus = (tmp_path / "train.txt.gz").read_bytes()
    arpa = run_cli("lm train - --order 4 -o - --format arpa", compressed_corpus)
    assert arpa == export_arpa(lm) == run_cli("export lm -o -")
    output = run_cli(
        "lm score lm - --field body --errors skip --json", b'{"body": "the x9"}\nbad\n'
    )
    assert [(row["log_prob"], row["tokens"], row["oov"]) for row in parse_json_lines(output)] == [
        (lm.log_prob("the x9"), 3, 1),
        (None, 0, 0),
    ]


def test_next_generate_explain_and_vocabulary(run_cli, lm):
    rows = parse_json_lines(run_cli("lm next lm 'if the' -k 3 --json"))
    assert [(row["token"], row["probability"]) for row in rows] == lm.next_words("if the", 3)
    samples = run_cli("lm generate lm the -n 2 --seed 5").splitlines()
    assert samples == [lm.generate("the", seed=seed) for seed in (5, 6)]
    rows = parse_json_lines(run_cli("lm explain lm '<s> the x9' --json"))
    expected = [("the", False), ("x9", True), ("</s>", False)]
    assert [(row["token"], row["oov"]) for row in rows] == expected
    assert run_cli("lm vocabulary lm").splitlines() == list(lm.vocabulary)


def test_prune_mix_and_convert(run_cli, tmp_path, lm):
    run_cli("lm prune lm --threshold 1e-5 -o small.arpa.gz")
    run_cli("export small.arpa.gz -o small --format fastnlp")
    assert fastnlp.load(tmp_path / "small").sizes == lm.prune(1e-5).sizes
    run_cli("lm train test.txt --order 2 --prune 1 -o other")
    lines = run_cli("lm mix lm other --tune test.txt -o mixed").splitlines()
    weights = [float(line.split()[0]) for line in lines]
    assert fastnlp.load(tmp_path / "mixed").weights == pytest.approx(weights, abs=1e-6)
    run_cli("lm mix lm other --weights 3,1 --merge -o mixed.arpa")
    assert fastnlp.load(tmp_path / "mixed.arpa").sizes[2:] == lm.sizes[2:]


def test_count_merge_and_train_from_counts(run_cli, tmp_path, train_sentences, held_out_sentences):
    run_cli("lm count train.txt.gz --order 2 -o a")
    run_cli("lm count test.txt --order 2 -o b")
    run_cli("lm merge a b -o both")
    counts = fastnlp.NgramCounts.train(train_sentences + held_out_sentences, order=2)
    assert run_cli("lm frequency both 'of the' x9") == f"of the\t{counts['of the']}\nx9\t0\n"
    unigrams = {word for text in train_sentences for word in text.split()} | {"<s>", "</s>"}
    top_word, top_count = run_cli("lm frequency both -k 1 --order 1").split()
    assert int(top_count) == counts[top_word] == max(counts[word] for word in unigrams)
    rows = parse_json_lines(run_cli("lm held-out a test.txt --max-count 2 --json"))
    assert [row["count"] for row in rows] == [0, 1, 2]
    run_cli("lm train a b --from-counts -o from-counts")
    run_cli("lm train train.txt.gz test.txt --order 2 -o from-text")
    assert (tmp_path / "from-counts").read_bytes() == (tmp_path / "from-text").read_bytes()
