"""`fastnlp filter` and `fastnlp select`."""

import json


def test_filter_runs_its_steps_in_order(run_cli, crawl, texts, direction_classifier, tmp_path):
    direction_classifier.save(tmp_path / "language")
    steps = "--step 'label language keep=en,ne' --step 'perplexity lm percentile=0-50'"
    summary = json.loads(run_cli(f"filter 'in/**/*.jsonl*' -o out {steps} --json"))
    assert summary["kept"] == round(len(texts) / 2)


def test_filter_rejects_an_unknown_step_option(run_cli):
    error = run_cli("filter test.txt -o out --step 'perplexity lm limit=3'", status=2)
    assert "no option 'limit'" in error


def test_a_malformed_line_is_rejected_with_its_translation(run_cli, write_file, tmp_path):
    write_file(b"a\tb\nc\n\nA\tb\nd\n", "t.en")
    write_file(b"1\n\xff\n3\n2\n5", "t.de")
    step = "--step 'duplicates field=source lowercase=true'"
    summary = json.loads(run_cli(f"filter t.en --target t.de -o out {step} --json"))
    assert (summary["kept"], summary["malformed"]) == (3, 1)
    assert (tmp_path / "out/kept/t.en").read_text() == "a\tb\n\nd\n"
    assert (tmp_path / "out/kept/t.de").read_text() == "1\n3\n5\n"


def test_an_unreadable_shard_names_the_command_line_options(run_cli, write_file):
    write_file(b"caf\xe9\n", "a.txt")
    error = run_cli("filter a.txt -o out --step duplicates", status=1)
    assert "--encoding" in error
    assert "--errors skip" in error


def test_select_keeps_the_requested_count(run_cli):
    assert "kept\t7\n" in run_cli("select test.txt --like train.txt.gz --count 7 -o chosen")
