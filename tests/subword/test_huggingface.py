"""Agreement with the tokenizers library, version 0.23."""

import json

import pytest

from fastnlp import Tokenizer
from tests.subword.support import (
    BERT_CASED,
    BERT_UNCASED,
    GPT2,
    HUB_MODELS,
    assert_matches_tokenizers,
    assert_same_ids,
    download_file,
    load_peer_tokenizer,
    update_json_file,
)


@pytest.fixture
def json_path(tmp_path):
    return tmp_path / "tokenizer.json"


@pytest.mark.hub
@pytest.mark.parametrize("repository", HUB_MODELS)
def test_hub_tokenizers_and_their_exports_match(texts, json_path, repository):
    hub_path = download_file(repository, "tokenizer.json")
    tokenizer = Tokenizer.from_hub(repository)
    assert_matches_tokenizers(tokenizer, hub_path, texts)
    tokenizer.export(json_path)
    assert_matches_tokenizers(tokenizer, json_path, texts[-200:])


@pytest.mark.hub
@pytest.mark.parametrize(
    ("repository", "file_names"),
    [
        (GPT2, ["merges.txt", "vocab.json"]),
        (BERT_UNCASED, ["vocab.txt"]),
        (BERT_CASED, ["vocab.txt"]),
    ],
)
def test_vocabulary_files_give_the_ids_of_tokenizer_json(texts, repository, file_names):
    paths = [download_file(repository, file_name) for file_name in file_names]
    actual = Tokenizer.load(paths[-1])
    expected = Tokenizer.load(download_file(repository, "tokenizer.json"))
    assert actual.encode(texts, parse_special=True) == expected.encode(texts, parse_special=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pattern": "gpt4"},
        {"lowercase": True},
        {"model": "char-bpe"},
        {"model": "wordpiece", "lowercase": True},
        {"model": "unigram"},
    ],
)
def test_exports_of_trained_tokenizers_match(train_sentences, texts, json_path, options):
    tokenizer = Tokenizer.train(
        train_sentences + texts[-50:], vocab_size=3000, special_tokens=["<mask>"], **options
    )
    tokenizer.export(json_path)
    if options.get("model") == "char-bpe":
        # The peer's offsets extend past a word whose end-of-word suffix falls back to bytes.
        assert_same_ids(tokenizer, load_peer_tokenizer(json_path), texts)
    else:
        assert_matches_tokenizers(tokenizer, json_path, texts)


def make_split_fields(behavior, invert=False):
    split = {"type": "Split", "pattern": {"Regex": r"[\s-]"}, "behavior": behavior}
    return {"pre_tokenizer": split | {"invert": invert}}


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {"normalizer": {"type": name}}
            for name in ("NFC", "NFD", "NFKC", "NFKD", "StripAccents")
        ),
        {"normalizer": {"type": "Strip", "strip_left": True, "strip_right": True}},
        {
            "pre_tokenizer": None,
            "normalizer": {
                "type": "Sequence",
                "normalizers": [
                    {"type": "Prepend", "prepend": "▁"},
                    {"type": "Replace", "pattern": {"Regex": " +"}, "content": "▁"},
                ],
            },
        },
        *map(
            make_split_fields,
            ("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"),
        ),
        make_split_fields("MergedWithNext", invert=True),
        *(
            {"pre_tokenizer": {"type": name}}
            for name in ("Whitespace", "Punctuation", "BertPreTokenizer")
        ),
        {"pre_tokenizer": {"type": "Digits", "individual_digits": True}},
        {"pre_tokenizer": {"type": "Digits", "individual_digits": False}},
        *(
            {"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme}}
            for scheme in ("always", "first", "never")
        ),
    ],
    ids=json.dumps,
)
def test_each_normalizer_and_pre_tokenizer_matches(train_sentences, texts, json_path, fields):
    Tokenizer.train(
        train_sentences, vocab_size=900, model="unigram", special_tokens=["<mask>"]
    ).export(json_path)
    update_json_file(json_path, fields)
    assert_matches_tokenizers(Tokenizer.load(json_path), json_path, texts[-600:])


def test_each_flag_of_added_tokens_matches(train_sentences, texts, json_path):
    Tokenizer.train(train_sentences, vocab_size=900, lowercase=True).export(json_path)
    enabled_flags = {
        "the": "single_word",
        "<mask>": "lstrip",
        "[SEP]": "rstrip",
        "HELLO": "normalized",
        "123": "special",
    }
    default_flags = dict.fromkeys(enabled_flags.values(), False)
    added_tokens = [
        {"id": 2000 + 2 * index, "content": content, **default_flags, flag: True}
        for index, (content, flag) in enumerate(enabled_flags.items())
    ]
    update_json_file(json_path, {"added_tokens": added_tokens})
    assert_same_ids(Tokenizer.load(json_path), load_peer_tokenizer(json_path), texts)


def test_bpe_training_gives_the_same_merges_and_ids(train_sentences, texts):
    tokenizers = pytest.importorskip("tokenizers")
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    peer = tokenizers.Tokenizer(tokenizers.models.BPE())
    peer.pre_tokenizer = byte_level(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=9000,
        initial_alphabet=byte_level.alphabet(),
        special_tokens=["<s>"],
        show_progress=False,
    )
    peer.train_from_iterator(train_sentences + texts, trainer)
    expected = json.loads(peer.to_str())["model"]
    actual = Tokenizer.train(train_sentences + texts, vocab_size=9000, special_tokens=["<s>"])
    assert list(map(list, actual.merges)) == expected["merges"]
    assert list(actual.vocabulary) == sorted(expected["vocab"], key=expected["vocab"].get)


def test_exported_vocab_txt_gives_the_same_ids(train_sentences, texts, tmp_path):
    tokenizer = Tokenizer.train(train_sentences, vocab_size=1500, model="wordpiece", lowercase=True)
    tokenizer.export(tmp_path / "vocab.txt", "vocab.txt")
    peer = pytest.importorskip("tokenizers").BertWordPieceTokenizer(str(tmp_path / "vocab.txt"))
    assert_same_ids(tokenizer, peer, texts)
