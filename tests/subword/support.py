"""Constants and helpers that the tokenizer tests share."""

import functools
import json

import pytest

MODEL_TYPES = ["bpe", "char-bpe", "wordpiece", "unigram"]

GPT2 = "openai-community/gpt2"
BERT_UNCASED = "google-bert/bert-base-uncased"
BERT_CASED = "google-bert/bert-base-cased"
T5 = "google-t5/t5-small"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
HUB_MODELS = [
    GPT2,
    "FacebookAI/roberta-base",
    BERT_UNCASED,
    BERT_CASED,
    "google-bert/bert-base-multilingual-cased",
    T5,
    XLM_ROBERTA,
]

#: Marks the tests whose corpus has too few distinct substrings to fill `vocab_size`.
ignore_small_vocabulary_notice = pytest.mark.filterwarnings("ignore:the text allows only")


@functools.cache
def download_file(repository, file_name):
    """Returns the local path of a file on the Hugging Face Hub, for tests that are marked `hub`."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(repository, file_name)
    except OSError as error:
        pytest.skip(f"cannot download {repository}: {error}")


def update_json_file(path, fields):
    """Replaces top-level `fields` of the JSON object in `path`."""
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


def train_sentencepiece(texts, path, **options):
    """Trains a model with the sentencepiece library, saves it to `path`, and loads it."""
    sentencepiece = pytest.importorskip("sentencepiece")
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts), model_writer=file, minloglevel=2, **options
        )
    return sentencepiece.SentencePieceProcessor(str(path))


def load_peer_tokenizer(path):
    """Loads a tokenizer.json with the tokenizers library."""
    return pytest.importorskip("tokenizers").Tokenizer.from_file(str(path))


def assert_rows_equal(texts, actual_rows, expected_rows):
    """Compares the result for each of `texts`, and reports only the first difference."""
    for text, actual, expected in zip(texts, actual_rows, expected_rows, strict=True):
        assert actual == expected, f"{text!r}: expected {expected!r}, but got {actual!r}"


def assert_same_ids(tokenizer, peer, texts):
    """Compares the ids of `tokenizer` with those of a `peer` from the tokenizers library."""
    expected_ids = [row.ids for row in peer.encode_batch(texts)]
    assert_rows_equal(texts, tokenizer.encode(texts, parse_special=True).tolist(), expected_ids)


def assert_matches_tokenizers(tokenizer, path, texts):
    """Compares ids, offsets, decoding and truncated pairs with the tokenizers library on `path`."""
    peer = load_peer_tokenizer(path)
    expected = peer.encode_batch(texts)
    expected_ids = [row.ids for row in expected]
    expected_offsets = [list(map(list, row.offsets)) for row in expected]
    expected_texts = peer.decode_batch(expected_ids, skip_special_tokens=False)
    actual = tokenizer.annotate(texts, parse_special=True)
    assert_rows_equal(texts, tokenizer.encode(texts, parse_special=True).tolist(), expected_ids)
    assert_rows_equal(texts, actual.ids.tolist(), expected_ids)
    assert_rows_equal(texts, actual.offsets.tolist(), expected_offsets)
    assert_rows_equal(texts, tokenizer.decode(expected_ids), expected_texts)

    peer.enable_truncation(21)
    expected = peer.encode_batch(list(zip(texts, texts[::-1], strict=True)))
    actual = tokenizer.annotate(texts, texts[::-1], parse_special=True, max_length=21)
    assert_rows_equal(texts, actual.ids.tolist(), [row.ids for row in expected])
    assert_rows_equal(texts, actual.type_ids.tolist(), [row.type_ids for row in expected])
