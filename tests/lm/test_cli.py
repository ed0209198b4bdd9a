"""The commands that write and read KenLM's binary files."""

import json

import pytest

import fastnlp


def test_compact_writes_a_kenlm_trie_that_evaluate_reads(run_cli, lm, held_out_sentences):
    run_cli("lm compact lm --bits 12 --kenlm -o small.bin")
    actual = json.loads(run_cli("lm evaluate small.bin test.txt --json"))["perplexity"]
    assert actual == pytest.approx(lm.perplexity(held_out_sentences), rel=1e-3)


def test_export_writes_a_kenlm_file(run_cli, tmp_path):
    run_cli("export lm --format kenlm -o probing.bin")
    assert fastnlp.info(tmp_path / "probing.bin")["format"] == "kenlm"


def test_an_error_names_the_options_of_the_command(run_cli):
    assert "--k belongs to --smoothing add-k" in run_cli("lm train test.txt -o m --k 2", status=1)
