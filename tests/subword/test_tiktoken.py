"""Agreement with the tiktoken library."""

import base64

import pytest

from fastnlp import Tokenizer, _core
from tests.subword.support import assert_matches_tokenizers, assert_rows_equal


def test_exported_and_loaded_ranks_give_the_same_ids(train_sentences, texts, tmp_path):
    tiktoken = pytest.importorskip("tiktoken")
    ranks_path = tmp_path / "ranks"
    trained = Tokenizer.train(train_sentences + texts, vocab_size=4000, pattern="gpt4")
    trained.export(ranks_path, "tiktoken")
    ranks = {
        base64.b64decode(token): int(rank)
        for token, rank in map(str.split, ranks_path.read_text().splitlines())
    }
    special_tokens = {"<|endoftext|>": 4100}
    peer = tiktoken.Encoding(
        "test", pat_str=_core.GPT4_PATTERN, mergeable_ranks=ranks, special_tokens=special_tokens
    )
    assert_rows_equal(texts, trained.encode(texts).tolist(), peer.encode_ordinary_batch(texts))

    loaded = Tokenizer.load(ranks_path, pattern="gpt4", special_tokens=special_tokens)
    expected = peer.encode_batch(texts, allowed_special="all")
    assert_rows_equal(texts, loaded.encode(texts, parse_special=True).tolist(), expected)

    json_path = tmp_path / "tokenizer.json"
    loaded.export(json_path)
    ordinary_texts = [text for text in texts if "<|" not in text]
    assert_matches_tokenizers(Tokenizer.load(json_path), json_path, ordinary_texts)
