"""Version 2.0 of tokenizer.json, and agreement with tokenizers 1.0, which writes it."""

import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

from fastnlp import FormatError, Tokenizer
from tests.subword.support import HUB_MODELS, assert_rows_equal, download_file

#: Where .ci/peers installs tokenizers 1.0. The environment itself has tokenizers 0.23.
TOKENIZERS_V1_DIRECTORY = Path(sys.prefix) / "tokenizers-1"
SAVE_AND_ENCODE_SCRIPT = """
import json, sys, tokenizers
peer = tokenizers.Tokenizer.from_file(sys.argv[1])
peer.save(sys.argv[2])
rows = peer.compile().encode_batch(json.load(sys.stdin))
print(json.dumps([[row.ids for row in rows], [row.type_ids for row in rows]]))
"""
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend": "always"}
SPLIT_AT_MARKERS = {"type": "Split", "pattern": {"String": "▁"}, "behavior": "MergedWithNext"}


@pytest.fixture
def load_v2(tmp_path):
    """Returns a function that loads a version 2.0 file, by default a Unigram over `tokens`."""

    def write_and_load(tokens, model=None, **components):
        vocab = [[token, -1.0] for token in ["<unk>", *tokens]]
        model = model or {"type": "Unigram", "unk_id": 0, "vocab": vocab}
        (tmp_path / "tokenizer.json").write_text(
            json.dumps({"version": "2.0", "model": model} | components)
        )
        return Tokenizer.load(tmp_path / "tokenizer.json")

    return write_and_load


@pytest.mark.parametrize(
    ("whitespace", "pre_tokenizer", "expected"),
    [
        ("any_unicode", SPLIT_AT_MARKERS, ["▁a", "▁b"]),
        ("only_space", SPLIT_AT_MARKERS, ["▁a", "▁", "▁b"]),
        ("only_space", None, ["▁a", "▁▁b"]),
    ],
)
def test_metaspace_replaces_spaces_with_markers(load_v2, whitespace, pre_tokenizer, expected):
    tokenizer = load_v2(
        ["a", "b", "▁", "▁a", "▁b", "▁▁b"],
        piece_normalizer=METASPACE | {"whitespace_match": whitespace},
        pre_tokenizer=pre_tokenizer,
    )
    assert tokenizer.tokenize("a  b") == expected


def test_a_byte_level_model_adds_a_prefix_space(load_v2):
    vocab = {"a": 0, "Ġ": 1, "Ġa": 2, "Ã": 3, "©": 4}
    tokenizer = load_v2(
        [],
        {"type": "BPE", "byte_level": True, "vocab": vocab, "merges": [["Ġ", "a"]]},
        piece_normalizer={"type": "PrefixSpace"},
        decoder={"type": "ByteLevel"},
    )
    assert tokenizer.encode("a é") == [2, 1, 3, 4]
    assert tokenizer.decode([2, 1, 3, 4]) == " a é"


@pytest.mark.parametrize(("syntax", "expected"), [("oniguruma", "b\nb"), ("fancy_regex", "b\nab")])
def test_anchors_follow_the_patterns_syntax(load_v2, syntax, expected):
    pattern = {"Regex": {"pattern": "^a", "syntax": syntax}}
    pre_tokenizer = {"type": "Split", "pattern": pattern, "behavior": "Removed"}
    assert "".join(load_v2("ab\n", pre_tokenizer=pre_tokenizer).tokenize("ab\nab")) == expected


def test_templates_and_unlimited_word_length_are_converted(load_v2):
    model = {
        "type": "WordPiece",
        "unk_token": "?",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": None,
        "vocab": {"?": 0, "a": 1, "##a": 2},
    }
    single = [{"ids": [3, 0]}, {"seq": "A"}]
    pair = [*single, {"seq": "B", "type_id": 1}, {"ids": [3], "type_id": 1}]
    tokenizer = load_v2(
        [],
        model,
        added_tokens=[{"id": 3, "content": "<s>", "special": True, "control": False}],
        post_processor={"type": "TemplateProcessing", "single": single, "pair": pair},
    )
    assert tokenizer.encode("a" * 100_000) == [3, 0, 1] + [2] * 99_999
    actual = tokenizer.annotate(["a"], ["aa"])
    assert actual.ids.tolist() == [[3, 0, 1, 1, 2, 3]]
    assert actual.type_ids.tolist() == [[0, 0, 0, 1, 1, 1]]


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ({"version": "3.0"}, 'version "3.0"'),
        ({"piece_normalizer": {"type": "Newer"}}, "Newer"),
        ({"piece_normalizer": {"type": "PrefixSpace"}}, "PrefixSpace needs"),
        ({"piece_normalizer": METASPACE | {"whitespace_match": "any_unicode"}}, "any_unicode"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a"}}}, "corrupt"),
        ({"pre_tokenizer": {"type": "Sequence"}}, "corrupt"),
        ({"post_processor": 3}, "corrupt"),
    ],
)
def test_unsupported_components_are_rejected(load_v2, components, message):
    with pytest.raises(FormatError, match=message):
        load_v2("a", **components)


def has_changed_punctuation_status(character):
    """Returns whether `character` may be punctuation in only some versions of Unicode.

    BERT's pre-tokenizer uses the punctuation of Unicode 8 here and in tokenizers 0.23, but not in
    tokenizers 1.0.
    """
    current_category = unicodedata.category(character)
    old_category = unicodedata.ucd_3_2_0.category(character)
    return current_category.startswith("P") != old_category.startswith("P")


def assert_matches_tokenizers_v1(path, texts, tmp_path):
    """Converts `path` to version 2.0 with tokenizers 1.0, and compares the ids of that file."""
    if not TOKENIZERS_V1_DIRECTORY.exists():
        pytest.skip("tokenizers 1.0 is not installed")
    if "BertPreTokenizer" in Path(path).read_text(encoding="utf-8"):
        texts = [text for text in texts if not any(map(has_changed_punctuation_status, text))]
    pairs = list(zip(texts[:200], texts[-200:], strict=True))
    output = subprocess.check_output(
        [sys.executable, "-c", SAVE_AND_ENCODE_SCRIPT, path, tmp_path / "converted.json"],
        input=json.dumps(texts + pairs).encode(),
        env=os.environ | {"PYTHONPATH": str(TOKENIZERS_V1_DIRECTORY)},
    )
    expected_ids, expected_type_ids = json.loads(output)
    tokenizer = Tokenizer.load(tmp_path / "converted.json")
    actual_ids = tokenizer.encode(texts, parse_special=True).tolist()
    assert_rows_equal(texts, actual_ids, expected_ids[: len(texts)])
    actual = tokenizer.annotate(texts[:200], texts[-200:], parse_special=True)
    assert_rows_equal(pairs, actual.ids.tolist(), expected_ids[len(texts) :])
    assert_rows_equal(pairs, actual.type_ids.tolist(), expected_type_ids[len(texts) :])
    assert tokenizer.decode(expected_ids) == Tokenizer.load(path).decode(expected_ids)
    tokenizer.export(tmp_path / "exported.json")
    assert Tokenizer.load(tmp_path / "exported.json").encode(texts) == tokenizer.encode(texts)


@pytest.mark.hub
@pytest.mark.parametrize("repository", HUB_MODELS)
def test_hub_tokenizers_match_after_conversion(texts, tmp_path, repository):
    assert_matches_tokenizers_v1(download_file(repository, "tokenizer.json"), texts, tmp_path)


@pytest.mark.parametrize(
    "options",
    [{}, {"pattern": "gpt4"}, {"lowercase": True}]
    + [{"model": model} for model in ("char-bpe", "wordpiece", "unigram")],
)
def test_trained_tokenizers_match_after_conversion(train_sentences, texts, tmp_path, options):
    tokenizer = Tokenizer.train(
        train_sentences, vocab_size=2000, special_tokens=["<mask>"], **options
    )
    tokenizer.export(tmp_path / "tokenizer.json")
    assert_matches_tokenizers_v1(tmp_path / "tokenizer.json", texts, tmp_path)
