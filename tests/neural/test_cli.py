"""The commands that train and run neural models."""

import json
import math

import numpy as np
import pytest

import fastnlp

from .datasets import make_reversal_pairs


def test_lm_commands_train_evaluate_and_generate(run_cli, tmp_path, held_out_sentences):
    size_flags = "--dim 8 --epochs 1 --vocab-size 100"
    run_cli(f"lm train train.txt.gz --architecture gru {size_flags} --validation test.txt -o gru")
    trained = fastnlp.load(tmp_path / "gru")
    actual = json.loads(run_cli("lm evaluate gru test.txt --json"))["perplexity"]
    assert actual == pytest.approx(math.exp(trained.history[0].validation_loss), rel=1e-4)
    assert (
        run_cli("lm generate gru the --seed 1 --top-p 0.9")
        == trained.generate("the", seed=1, top_p=0.9) + "\n"
    )
    assert "needs --architecture" in run_cli("lm train test.txt --dim 8 -o x", status=2)
    assert "does not apply" in run_cli(
        "lm train test.txt --architecture gru --order 2 -o x", status=2
    )


def test_translate_commands_train_apply_and_evaluate(run_cli, write_file, translator, tmp_path):
    write_file(
        "".join(f"{source}\t{target}\n" for source, target in make_reversal_pairs(40, 5)),
        "pairs.tsv",
    )
    run_cli("translate train pairs.tsv --validation pairs.tsv --dim 8 --epochs 2 -o tiny")
    assert fastnlp.load(tmp_path / "tiny").history[1].validation_loss < 7
    translator.save(tmp_path / "model")
    assert run_cli("translate apply model - --beam 2", b"eins drei .\n\n") == "three one .\n\n"
    assert "also an input" in run_cli("translate train pairs.tsv -o pairs.tsv", status=1)
    pytest.importorskip("sacrebleu")
    assert json.loads(run_cli("translate evaluate model pairs.tsv --json"))["bleu"] > 99


def test_bert_commands_pretrain_fill_embed_and_finetune(run_cli, write_file, small_bert, tmp_path):
    small_bert.save(tmp_path / "bert")
    run_cli("bert pretrain test.txt --base bert --epochs 1 -o more")
    run_cli("bert pretrain test.txt --architecture elmo --dim 4 --epochs 1 --vocab-size 50 -o elmo")
    assert len(run_cli("bert fill more 'the [MASK] runs' -k 3").splitlines()) == 3
    lines = run_cli("bert embed bert -", b"the cat\n\n").splitlines()
    assert np.loadtxt(lines) == pytest.approx(small_bert.embed(["the cat", ""]), abs=1e-5)
    write_file("a\tthe cat\nb\tdog\n", "labeled")
    run_cli("bert finetune elmo labeled --epochs 40 --learning-rate 0.03 -o classifier")
    assert run_cli("classify predict classifier -", b"dog\n").startswith("b\t")
