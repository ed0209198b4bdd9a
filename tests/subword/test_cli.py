"""The `fastnlp tokenizer` commands."""

import json

import pytest

import fastnlp


@pytest.fixture
def tokenizer(tokenizers_by_model, tmp_path):
    """A BPE tokenizer, which is also exported as `bpe.json` in the working directory."""
    tokenizers_by_model["bpe"].export(tmp_path / "bpe.json")
    return tokenizers_by_model["bpe"]


def test_train_writes_the_tokenizer_that_the_api_trains(run_cli, tokenizer, tmp_path):
    run_cli("tokenizer train train.txt.gz --vocab-size 1200 --special-token '<|end|>' -o cli.json")
    assert fastnlp.Tokenizer.load(tmp_path / "cli.json") == tokenizer


def test_encode_and_decode_round_trip(run_cli, tokenizer, held_out_sentences):
    output = run_cli("tokenizer encode bpe.json test.txt")
    actual = [list(map(int, line.split())) for line in output.splitlines()]
    assert actual == tokenizer.encode(held_out_sentences).tolist()
    decoded = run_cli("tokenizer decode bpe.json -", output.encode())
    assert decoded.splitlines() == held_out_sentences


def test_encode_prints_tokens_as_json(run_cli, tokenizer):
    output = run_cli("tokenizer encode bpe.json - --pieces --json", b'a "b"\n\n')
    expected = [{"pieces": tokenizer.tokenize('a "b"')}, {"pieces": []}]
    assert list(map(json.loads, output.splitlines())) == expected


@pytest.mark.usefixtures("tokenizer")
def test_encode_writes_shards(run_cli, tmp_path):
    run_cli("tokenizer encode bpe.json test.txt -o ids --separator '<|end|>'")
    actual = sorted(path.name for path in (tmp_path / "ids").iterdir())
    assert actual == ["00000.ids.npy", "00000.offsets.npy"]


@pytest.mark.usefixtures("tokenizer")
def test_errors_name_the_line_or_the_option(run_cli):
    assert "line 2" in run_cli("tokenizer decode bpe.json -", b"1\nx\n", status=1)
    error = run_cli("tokenizer train test.txt --vocab-size 100 -o small.json", status=1)
    assert "--vocab-size is 100" in error


def test_other_commands_accept_a_tokenizer_file(run_cli, tokenizer, held_out_sentences, tmp_path):
    run_cli("lm train test.txt --tokenizer bpe.json -o subword.lm")
    text = held_out_sentences[0]
    assert fastnlp.load(tmp_path / "subword.lm").tokenize(text) == tokenizer.tokenize(text)
    assert run_cli("export bpe.json -o - --format tiktoken").startswith("IQ== 1\n")
    assert "tokens\t1200\n" in run_cli("info bpe.json")
