"""Loading and exporting other tools' files, without those tools."""

import codecs
import json

import pytest

import fastnlp
from fastnlp import FormatError, Tokenizer
from tests.subword.support import MODEL_TYPES, update_json_file


@pytest.mark.parametrize(
    ("model", "format"),
    [
        *((model, "huggingface") for model in MODEL_TYPES),
        ("bpe", "tiktoken"),
        ("char-bpe", "subword-nmt"),
        ("wordpiece", "vocab.txt"),
    ],
)
def test_an_export_loads_with_a_bom_and_crlf_line_endings(
    tokenizers_by_model, held_out_sentences, tmp_path, model, format
):
    original = tokenizers_by_model[model]
    path = tmp_path / "file"
    original.export(path, format)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    loaded = Tokenizer.load(path, pattern="gpt2") if format == "tiktoken" else fastnlp.load(path)
    # A subword-nmt file has no alphabet, so a rare non-ASCII letter is loaded as bytes. This
    # vocab.txt has no uppercase letters, so it is loaded with lowercasing, which strips accents.
    is_ascii_only = format in ("subword-nmt", "vocab.txt")
    texts = [text for text in held_out_sentences if text.isascii() or not is_ascii_only]
    assert list(map(loaded.tokenize, texts)) == list(map(original.tokenize, texts))


@pytest.mark.parametrize("format", ["tiktoken", "subword-nmt", "vocab.txt"])
def test_an_export_that_would_change_the_tokens_is_rejected(tokenizers_by_model, tmp_path, format):
    with pytest.raises(ValueError, match=f"{format}.* only"):
        tokenizers_by_model["unigram"].export(tmp_path / "file", format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"normalizer": {"type": "Nmt"}}, "Nmt"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "UnicodeScripts"),
        ({"decoder": {"type": "CTC"}}, "CTC"),
        ({"model": {"type": "WordLevel", "vocab": {}}}, "WordLevel"),
        ({"model": {"vocab": {"a": 0}, "merges": ["a b"]}}, "merge 1"),
        ({"model": {"vocab": {"a": 4_000_000_000}, "merges": []}}, "limit"),
        ({"model": 5}, "not a tokenizer.json"),
    ],
)
def test_the_error_names_an_unsupported_component(tokenizers_by_model, tmp_path, fields, message):
    path = tmp_path / "edited.json"
    tokenizers_by_model["bpe"].export(path)
    update_json_file(path, fields)
    with pytest.raises(FormatError, match=rf"edited\.json.*{message}"):
        fastnlp.load(path)


def test_lowercase_overrides_the_inferred_case_of_vocab_txt(
    tokenizers_by_model, held_out_sentences, tmp_path
):
    original = tokenizers_by_model["wordpiece"]
    original.export(tmp_path / "vocab.txt", "vocab.txt")
    assert Tokenizer.load(tmp_path / "vocab.txt").tokenize("Thé") == ["the"]
    loaded = Tokenizer.load(tmp_path / "vocab.txt", lowercase=False)
    texts = [*held_out_sentences, "Thé"]
    assert list(map(loaded.tokenize, texts)) == list(map(original.tokenize, texts))


def test_cr_line_endings_are_accepted(tokenizers_by_model, tmp_path):
    tokenizers_by_model["char-bpe"].export(tmp_path / "lf", "subword-nmt")
    (tmp_path / "cr").write_bytes((tmp_path / "lf").read_bytes().replace(b"\n", b"\r"))
    assert Tokenizer.load(tmp_path / "cr") == Tokenizer.load(tmp_path / "lf")


def test_an_empty_file_is_rejected(write_file):
    with pytest.raises(FormatError, match="is empty"):
        Tokenizer.load(write_file("", "ranks.tiktoken"), pattern="gpt2")


def test_vocab_json_is_loaded_with_its_merges_and_special_tokens(write_file):
    write_file("#version: 0.2\nĠ a\n", "merges.txt")
    path = write_file(json.dumps({"a": 0, "Ġ": 1, "Ġa": 2, "<s>": 3}), "vocab.json")
    tokenizer = Tokenizer.load(path)
    assert tokenizer.encode("a a") == [0, 2]
    assert tokenizer.special_tokens == {"<s>": 3}


@pytest.mark.parametrize(
    "entry", [{"a": -1}, {"a": 2**32}, {"a": "1"}, {"a": 1.5}, {"a": True}, {"a": 0}, {"\ud800": 1}]
)
def test_an_invalid_entry_of_vocab_json_is_a_format_error(write_file, entry):
    write_file("#version: 0.2\n", "merges.txt")
    with pytest.raises(FormatError, match=r"vocab\.json"):
        Tokenizer.load(write_file(json.dumps({"Ġ": 0} | entry), "vocab.json"))
